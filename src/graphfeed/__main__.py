from graphfeed.cli.main import main

main()

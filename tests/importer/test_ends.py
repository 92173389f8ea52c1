"""Which columns are an edge's ends, and whether they hold one kind of nodes."""

import pytest
from imports import imported, pairs, put, rows

import graphfeed as gf


@pytest.mark.parametrize(
    ("header", "expected"),
    [
        ("h,r,t", (1, 3)),
        ("h,t,r", (1, 2)),
        ("r,h,t", (2, 3)),
        ("h_id,r_id,t_id", (1, 3)),
        ("s,p,o", (1, 3)),
        ("Subject,Predicate,Object", (1, 3)),
        ("head,relation,tail", (1, 3)),
        ("head_entity,rel,tail_entity", (1, 3)),
        ("e1,r,e2", (1, 3)),
        ("lhs,rel,rhs", (1, 3)),
        ("entity1,relation_id,entity2", (1, 3)),
        ("graph_id,atom_0,atom_1", (2, 3)),
        ("molecule_name,atom_index_0,atom_index_1", (2, 3)),
        ("edge_id,protein_a,protein_b", (2, 3)),
        ("GraphId,i,j", (2, 3)),
        ("u,i,t", (1, 2)),
        ("molecule_id,protein,score", (1, 2)),
        ("atom_0,atom_1,atom_2", (1, 2)),
    ],
)
def test_the_ends_by_their_names(tmp_path, header, expected):
    assert pairs(imported(tmp_path, f"{header}\n1,2,3\n")) == [expected]


def test_numbered_features_are_no_ends(tmp_path):
    assert pairs(imported(tmp_path, "a,b,f0,f1\n1,2,3,4\n")) == [(1, 2)]


@pytest.mark.parametrize("header", ["graph_id,atom_0,atom_1", "graph_id,src,dst"])
def test_graphs_that_each_count_from_zero_are_pointed_out(tmp_path, header):
    assert rows(imported(tmp_path, f"{header}\n0,0,1\n1,2,3\n").edata["graph_id"]) == [0, 1]
    with pytest.warns(gf.GraphfeedWarning, match="the id 0 is in several graphs.*'graph_id'"):
        imported(tmp_path, f"{header}\n0,0,1\n1,0,1\n")


@pytest.mark.parametrize(
    "header",
    [
        "user_id,item_id",
        "user,item",
        "userId,movieId",
        "UserID,MovieID",
        "userid,itemid",
        "uid,iid",
        "customer,product",
        "author,paper",
        "Authors,Papers",
        "student_id,course_id",
        "user_idx,business_idx",
        "drug,disease",
    ],
)
def test_two_kinds_that_share_ids_are_pointed_out(tmp_path, header):
    text = f"{header}\n1,2\n2,1\n"
    for options in ({}, {"text_ids": True}, {"src": "col1", "dst": "col2"}):
        with pytest.warns(gf.GraphfeedWarning, match="two kinds.*the id '?1'? is the same node"):
            imported(tmp_path, text, **options)
    assert len(imported(tmp_path, f"{header}\n1,3\n2,4\n").ids()) == 4
    for label, count in (("a:to:b", 4), ("node:to:node", 2)):
        path = put(tmp_path, "e", text)
        data = gf.import_dataset({label: path}, tmp_path / "out", overwrite=True)
        assert data.metadata()["nodes"] == count


@pytest.mark.parametrize(
    "header",
    [
        "user1,user2",
        "id_1,id_2",
        "follower_id,followee_id",
        "user_id,friend_id",
        "user_id,follows_id",
        "citing,cited",
        "citing_paper_id,cited_paper_id",
        "paper_id,reference_id",
        "parent,child",
        "parent_id,child_id",
        "employee_id,manager_id",
        "buyer_id,seller_id",
        "source_id,target_id",
        "FromNodeId,ToNodeId",
        "home_team_id,away_team_id",
        "PULocationID,DOLocationID",
        "txId1,txId2",
        "author,coauthor",
        "u,v",
        "a,b",
    ],
)
def test_one_kind_gets_no_word(tmp_path, caplog, header):
    assert len(imported(tmp_path, f"{header}\n1,2\n2,1\n").ids()) == 2
    assert not caplog.messages

def test_only_owners_who_differ_are_flagged(run):
    table = run("clustered_coverage", index=[0, 1])
    assert table["flagged"].tolist() == [0, 0, 1, 1]
    assert table.loc["different", "clustered"].mean() > table.loc["different", "hessian"].mean()

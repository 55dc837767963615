from irl_cvx.cli import main


def test_each_reward_stands_beside_the_truth_with_its_return(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    assert main(["demo"]) == 0
    out = capsys.readouterr().out
    rows = [" ".join(line.split()) for line in out.splitlines()]
    assert ". . . . 1.00 . . . . 0.50 > > > > ^ > > > > ^" in rows  # Klein's figure
    assert rows.count("true reward recovered expert learned") == 3
    assert out.count("earns 100.0% of the expert's true return") == 3
    assert "The rewards differ because" in out

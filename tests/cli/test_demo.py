from torchml.cli import main
from torchml.cli.demo import JOBS


def test_the_demo_runs_every_job_and_says_where_to_look(tmp_path, capsys):
    assert main(["demo", "--out", str(tmp_path)]) == 0
    printed = capsys.readouterr()
    assert [line.split()[0] for line in printed.out.splitlines()[: len(JOBS)]] == JOBS and not printed.err
    assert "60 drawn leaves into their kinds, 100%" in printed.out
    assert "tensorboard --logdir" in printed.out
    assert all((tmp_path / job / "model.safetensors").exists() for job in JOBS)
    assert main(["demo", "--out", str(tmp_path)]) == 1

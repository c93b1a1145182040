def test_the_commands_of_the_guide_run(project, run, commands_in):
    (project / "cells.safetensors").unlink()
    lines = commands_in("guide.md")
    assert len(lines) > 5
    for line in lines:
        status, _, err = run(line)
        assert status == 0, (line, err)


def test_the_commands_of_the_counting_page_run(project, run, commands_in):
    assert [run(line).status for line in commands_in("counting.md")] == [0, 0]


def test_the_python_of_the_guide_runs(examples):
    names = {}
    exec(examples("guide.md", "python"), names)
    assert names["scores"].ap50 > 0.9

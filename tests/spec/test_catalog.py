import pytest
from platformdirs import user_config_path

from loopctl.errors import UsageError
from loopctl.spec import catalog
from loopctl.spec.catalog import entries, find, find_graph, search

LOOP = "goal: Make it pass.\nverify: x\n"
GRAPHS = '''\
"""About the file."""
raise SystemExit("this file was run")

@graph(id="first")
def one(g):
    """Sort the mail.

    At length.
    """

@loopctl.graph(id="second")
def two(g): ...
'''


def write(path, text=LOOP):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)
    monkeypatch.setattr(catalog, "built_in_folder", lambda: tmp_path / "shipped")
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "shipped/js-suite-green.yaml", "title: Get the JS suite green\n" + LOOP)
    write(tmp_path / "project/loops/mail.py", GRAPHS)
    write(tmp_path / "project/loops/helper.py", "def graph(): ...\n")
    return tmp_path / "project"


def test_the_built_in_loops_are_valid(tmp_path):
    assert catalog.built_in_folder().is_dir()
    assert [e.problem for e in entries(tmp_path) if e.origin == "built-in" and e.problem] == []


def test_lists_loops_and_graphs_without_running_them(project):
    assert [entry[:3] for entry in entries(project)] == [
        ("first", "Sort the mail.", "graph"),
        ("second", "About the file.", "graph"),
        ("js-suite-green", "Get the JS suite green", "loop"),
    ]


def test_the_nearest_folder_wins(project):
    def origins():
        listed = [entry.origin for entry in entries(project) if entry.name == "js-suite-green"]
        return [find("js-suite-green", project).origin, *listed]

    assert origins() == ["built-in"] * 2
    write(user_config_path("loopctl") / "loops/js-suite-green.yml")
    assert origins() == ["user"] * 2
    write(project / "loops/mine.yaml", "name: js-suite-green\n" + LOOP)
    assert origins() == ["project"] * 2


def test_a_broken_file_is_found_with_its_problem_rather_than_passed_over(project):
    write(project / "loops/mine.yaml", "name: js-suite-green\nverify: ! x\ngoal: y\n")
    write(project / "loops/bad.py", '@graph(id="half")\ndef half(:\n')
    write(project / "loops/computed.py", "@graph(id=NAME)\ndef f(g): ...\n")
    assert "mine.yaml:2: " in find("js-suite-green", project).problem
    assert "bad.py:2: " in find("half", project).problem
    assert "in place" in find("computed", project).problem


def test_finding_by_stem_reads_no_other_file(project, monkeypatch):
    wanted = write(project / "loops/z.yaml")
    write(project / "loops/a.yaml")
    read, read_spec = [], catalog.read_spec
    monkeypatch.setattr(catalog, "read_spec", lambda path: read.append(path) or read_spec(path))
    assert [find("z", project).path] == read == [wanted]


def test_finds_by_path(project):
    path = write(project / "elsewhere/a.yml")
    assert find("project/elsewhere/a.yml").path == find("elsewhere/a.yml", project).path == path
    assert find("loops/mail.py:second", project).name == "second"


@pytest.mark.parametrize(
    ("loop", "cause"),
    [
        ("js-suite-gren", r"did you mean js-suite-green\?"),
        ("loops/mail.py", "several graphs"),
        ("loops/mail.py:third", "it has first, second"),
        ("loops/helper.py", "no function marked"),
        ("gone.yaml", "no such file"),
        ("project/loops", "is a directory"),
        ("", "no loop or graph"),
    ],
)
def test_says_why_nothing_was_found(project, loop, cause):
    with pytest.raises(UsageError, match=cause):
        find(loop, project)


def test_one_name_in_two_files_is_refused(project):
    write(project / "loops/copy.py", GRAPHS)
    with pytest.raises(UsageError, match="rename one"):
        find("first", project)


def test_a_spec_may_share_its_name_with_the_graph_beside_it(project):
    spec = write(project / "loops/first.yaml", "graph: first\n")
    assert find("first", project).path == spec
    assert find_graph("first", spec.parent).kind == "graph"
    assert find_graph("mail.py:second", spec.parent).name == "second"
    with pytest.raises(UsageError, match=r"did you mean first\?"):
        find_graph("frist", project)


def test_search_puts_names_and_titles_before_goals(project):
    write(project / "loops/a.yaml", "goal: Speed up the js suite.\nverify: x\n")
    assert [entry.name for entry in search("JS suite", project)] == ["js-suite-green", "a"]
    assert search("JS mail", project) == []
    assert search("", project) == entries(project)

"""Which files a metric's command locks."""

from pathlib import Path

import pytest

from loopctl.check.files import CheckFiles

PROJECT = {
    "bench.py": "import lib\nlib.parse(open('words.txt'), open('config.json'))",
    "lib.py": "",
    "app.py": "import lib",
    "site.py": "render('page.html', 'sample.json')",
    "page.html": "",
    "sample.json": "{}",
    "run.sh": "python app.py words.txt",
    "reads.py": "print(open('cost').read())",
    "cost": "1",
    "words.txt": "a",
    "config.json": "{}",
    "benchmarks/all.py": "import lib\nglob('corpus/*.txt')",
    "corpus/a.txt": "a",
    "Makefile": "speed:\n\tpython bench.py\n",
    "lib_test.go": "func BenchmarkParse(b *testing.B) {}",
    "tests/test_lib.py": "def test_a(): assert 1",
}


def locked(metric, protect=("auto",)):
    def read(path):
        return PROJECT[path].encode()

    files = CheckFiles(Path("/project"), ["true"], protect, PROJECT, read, metric=metric)
    return set(filter(files.is_locked, PROJECT))


@pytest.mark.parametrize(
    ("metric", "expected"),
    [
        ("python bench.py", "bench.py words.txt"),
        ("python bench.py | grep took", "bench.py words.txt"),
        ("make speed", "bench.py words.txt"),
        ("python -m benchmarks.all", "benchmarks/all.py corpus/a.txt"),
        ("sh run.sh", "run.sh words.txt"),
        ("python reads.py", "reads.py"),
        ("python app.py words.txt | wc -c", "words.txt"),
        ("/usr/bin/time -f %e python app.py", ""),
        ("time python site.py", "sample.json"),
        ("wc -c < lib.py", ""),
        ("cat cost", ""),
        ("go test -bench .", "lib_test.go benchmarks/all.py"),
        ("pytest --cov=lib tests/test_lib.py", ""),
    ],
)
def test_the_script_and_its_data_but_not_what_is_measured(metric, expected):
    assert locked(metric) == set(expected.split())


@pytest.mark.parametrize(
    "finds",
    [
        "glob('texts/*.md')",
        "Path(__file__).parent.joinpath('texts').iterdir()",
        "[open(os.path.join('texts', name)) for name in os.listdir('texts')]",
        "[open(f'texts/part{n}.md') for n in range(2)]",
        "Path('.').rglob('part*.md')",
    ],
)
def test_data_is_locked_however_the_script_finds_it(finds):
    texts = {
        "bench.py": f"import lib\n{finds}",
        "lib.py": "",
        "texts/part1.md": "",
        "README.md": "",
    }
    files = CheckFiles(
        Path("/project"),
        ["true"],
        ["auto"],
        texts,
        lambda p: texts[p].encode(),
        metric="./bench.py",
    )
    paths = [*texts, "texts/part2.md"]
    assert set(filter(files.is_locked, paths)) == {"bench.py", "texts/part1.md", "texts/part2.md"}


def test_other_data_is_an_input_unless_the_product_owns_it():
    texts = dict.fromkeys(["a/1.txt", "stop.txt", "rows.csv", "package.json", "config.json"], "")
    texts |= {"app.py": "open('stop.txt'), open('rows.csv'), os.listdir(os.environ['IN'])"}
    metric = "time python app.py"
    files = CheckFiles(
        Path("/project"), ["true"], ["auto"], texts, lambda p: texts[p].encode(), metric=metric
    )
    paths = [*texts, "a/2.txt", "table.json"]
    assert set(filter(files.may_be_input, paths)) == {"a/1.txt", "a/2.txt", "rows.csv"}


def test_so_is_a_folder_that_a_helper_reads_or_that_holds_code_to_work_on():
    texts = dict.fromkeys(["posts/a.md", "pages/a.js", "plugins/a.py", "docs/a.md"], "")
    texts |= dict.fromkeys(["migrations/1.sql", "locales/fr.json"], "")
    texts["bench.py"] = "import lib\nos.listdir('pages')"
    texts["lib.py"] = "glob('posts/*.md')\nglob('plugins/*.py')\nglob('migrations/*.sql')"
    metric = "python bench.py"
    files = CheckFiles(
        Path("/project"), ["true"], ["auto"], texts, lambda p: texts[p].encode(), metric=metric
    )
    assert set(filter(files.may_be_input, texts)) == {"posts/a.md", "pages/a.js"}


def test_protect_has_the_last_word():
    assert locked("python bench.py", ["auto", "!bench.py", "cost"]) == {"words.txt", "cost"}
    assert locked("python bench.py", []) == set()

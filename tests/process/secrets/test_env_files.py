"""Which of a project's values are masked, and what masks do to a patch. Models are scripted."""

import hashlib
import json
import subprocess

import pytest

from tests.support.model_server import call
from tests.support.project import need

KEY = "sk_live_Zx81QwErTy77UiOpAs45DfGh"
COMMIT = "git -c user.name=a -c user.email=a@example.test commit -qm copy"


def generated(seed):
    return "k7" + hashlib.sha256(seed.encode()).hexdigest()[:22]


def seen(project, model, command, *options):
    """What the model is sent and the logs hold when the agent and the check run a command."""
    model.script = [call("shell", command=command), "Done."]
    spec = project.spec(verify=f"{command}; false", max_rounds=1)
    project.loopctl("run", spec, *options, code=1)
    logs = "".join(log.read_text() for log in project.state.glob("runs/*/*.log"))
    return json.dumps([request.body for request in model.requests]) + logs


def shell(project, command):
    options = {"cwd": project.dir, "env": project.env, "capture_output": True, "text": True}
    return subprocess.run(["bash", "-c", command], **options)


def test_a_value_is_masked_whatever_syntax_is_around_it(project, model):
    keys = [
        "# OLD_API_KEY=%s",
        "MODE=dev # production has %s",
        "# the old one was %s",
        "PEM=-----BEGIN PRIVATE KEY-----\n%s\n-----END PRIVATE KEY-----",
        "# PEM=-----BEGIN PRIVATE KEY-----\n# %s\n# -----END PRIVATE KEY-----",
        'GCP={\n  "id": "%s"\n}',
        "2FA=%s",
        'export A="x" B="%s"',
        "declare -x C=%s",
        "D=abc\\\n%s",
    ]
    lines = {generated(line): line for line in keys} | {
        "Summer2024!": "#export ADMIN='%s'",
        "abcd efgh ijkl mnop": "## SMTP_PASSWORD=%s",
        "ab3/Kd9x2Lq": "DB_URL=postgres://u:%s@db/x",
        "12/abCD9x": "OTHER_URL=mysql://u:%s@db/x",
        "P@ssw0rd2024": "CACHE=redis://:%s@cache:6379",
        "winter-2031": 'APP={\n  "client_secret": "%s"\n}',
        "autumn-2032": 'export E="x" F_TOKEN=%s',
        "Welcome2025x": "MYSQLPWD=%s",
    }
    plain = (
        "# Token: ask the platform team\nME=http://localhost:3000/users/@me\nA_KEY=your-key-here"
    )
    project.write({".env": "\n".join([plain, *(line % value for value, line in lines.items())])})
    (project.root / "alone").write_text("\n".join(lines))
    text = seen(project, model, "cat .env ../alone")
    assert [line for value, line in lines.items() if value in text] == []
    assert plain in text


def test_env_files_are_found_under_other_names_and_around_the_work_directory(project, model):
    names = [".docker/.env", ".github/.env", ".config/app/.env", ".envs/.local/.django"]
    names += [".env_prod", ".env~", "app.env.local", "../api/.env", "../../services/db/.env"]
    project.write({"apps/web/config.env.ts": "export const id = 'a1b2c3d4e5f6a7b8'"})
    project.commit()
    project.write({f"apps/web/{name}": f"ONE={generated(name)}\n" for name in names})
    text = seen(project, model, f"cat config.env.ts {' '.join(names)}", "-C", "apps/web")
    assert [name for name in names if generated(name) in text] == []
    assert "ONE=[secret ONE]" in text and "a1b2c3d4e5f6a7b8" in text


@pytest.mark.parametrize("index_version", ["2", "4"])
def test_what_git_holds_is_masked(project, model, index_version):
    values = [generated(x) for x in ("committed", "staged", "password", "user", "header")]
    project.write({"app/.a": "", "app/.env": f"API_KEY={values[0]}\n"})
    project.commit()
    project.write({"app/.env": f"API_KEY={values[1]}\n"})
    project.git("add", "app")
    project.git("update-index", "--index-version", index_version)
    project.write({"app/.env": "API_KEY=\n"})
    project.git("remote", "add", "one", f"https://me:{values[2]}@git.example.test/x.git")
    project.git("remote", "add", "two", f"https://{values[3]}@git.example.test/x.git")
    project.git("config", "http.extraheader", f"AUTHORIZATION: basic {values[4]}")
    text = seen(project, model, "git diff; git diff --cached; git remote -v; cat .git/config")
    assert [value for value in values if value in text] == []
    assert "-API_KEY=[secret API_KEY]" in text and "@git.example.test/x.git" in text


def test_a_deleted_env_file_is_masked_in_gits_diff(project, model):
    project.write({"deploy/prod.env": f"API_KEY={KEY}\n"})
    project.commit()
    (project.dir / "deploy/prod.env").unlink()
    text = seen(project, model, "git diff")
    assert KEY not in text and "-API_KEY=[secret API_KEY]" in text


@pytest.mark.parametrize(
    ("agent", "hidden"),
    [
        ("cp .env .env.example", [KEY, "Summer2024!"]),
        ("cp .env .env.sample; git add .env.sample", [KEY, "Summer2024!"]),
        ("mv .env .env.template", [KEY, "Summer2024!"]),
        (f"cp .env .env.example; git add .env.example; {COMMIT}", [KEY]),
    ],
)
def test_an_agents_template_makes_no_key_public(project, model, agent, hidden):
    default = "DB=postgres://app:devpass123@localhost/app\n"
    project.write({".env.dist": default, ".gitignore": ".env\n"})
    project.commit()
    project.write({".env": f"API_KEY={KEY}\nADMIN=Summer2024!\n{default}"})
    project.run(agent=agent, verify="true")
    text = project.loopctl("diff").text + seen(project, model, "cat .env*")
    assert [value for value in hidden if value in text] == []
    assert default in text and "API_KEY=[secret API_KEY]" in text


def test_a_secret_that_grep_colours_is_masked(project, model):
    project.write({".env": f"API_KEY={KEY}\nDB_PASSWORD=hunter2-99\n"})
    text = seen(project, model, "grep --color=always -E 'Zx81|77Ui|DfGh|te.2' .env")
    assert [x for x in ("sk_live", "QwErTy", "OpAs45", "hun", "ter2") if x in text] == []
    assert "[secret API_KEY 8:12]" in text


def test_a_phrase_under_a_neutral_name_is_masked(project, model):
    phrases = ["purple-tiger-19870", "supersecret-handshake"]
    project.write({".env": f"GATE={phrases[0]}\nDOOR={phrases[1]}\n"})
    text = seen(project, model, "cat .env")
    assert "GATE=" in text and [phrase for phrase in phrases if phrase in text] == []


def test_a_patch_with_ordinary_settings_applies_as_it_is(project):
    settings = ["text-embedding-3-small", "application/json", "text/html; charset=utf-8"]
    settings += ["openid,profile,email"]
    code = "".join(f"x = '{value}'\n" for value in settings)
    project.write({"old.py": code, ".gitignore": ".env\n"})
    project.commit()
    project.git("clone", "-q", ".", "../other")
    project.write({".env": "".join(f"V{n}={value}\n" for n, value in enumerate(settings))})
    project.run(agent="cp old.py new.py; echo y = 1 >> old.py", verify="true")
    (project.root / "patch").write_text(project.loopctl("diff").stdout)
    project.git("-C", "../other", "apply", "../patch")
    assert [project.read(f"../other/{x}.py") for x in ("new", "old")] == [code, f"{code}y = 1\n"]


@pytest.mark.parametrize("apply", ["git apply", "git apply --reject", "patch -f -p1"])
def test_a_patch_with_a_mask_is_refused_whole_and_an_unmasked_one_applies(project, apply):
    need(apply.split()[0])
    project.write({".env": f"API_KEY={KEY}\n", ".gitignore": ".env\n"})
    project.commit()
    project.git("clone", "-q", ".", "../other")
    project.run(agent="echo 1 > a.py; cp .env b.py", verify="true")

    def applies(patch):
        (project.root / "patch").write_text(patch)
        return shell(project, f"cd ../other && {apply} < ../patch").returncode == 0

    masked = project.loopctl("diff")
    assert KEY not in masked.text and "--unmasked" in masked.stderr
    assert not applies(masked.stdout) and not applies(project.json("diff")["patch"])
    assert project.git("-C", "../other", "status", "--short").strip() == ""
    assert applies(project.loopctl("diff", "--unmasked").stdout)
    assert project.read("../other/b.py") == f"API_KEY={KEY}\n"


@pytest.mark.parametrize(
    ("file", "command", "check"),
    [
        ("api/prod.env", "git log -p", "false"),
        ("api/.envs/prod", '"git" log -p', "false"),
        ("api/.env", "true", "git log -p; false"),
    ],
)
def test_a_value_that_only_an_earlier_commit_holds_is_masked(project, model, file, command, check):
    project.git("init", "-q")
    for number in range(2):
        project.write({file: f"KEY={generated(str(number))}\nQUEUE_TAG=plain-words-here-too"})
        shell(project, f"git add .; {COMMIT}")
    shell(project, f"git rm -rq api; {COMMIT}")
    model.script = [call("shell", command=command), "Done."]
    project.loopctl("run", project.spec(verify=check, max_rounds=1), code=1)
    text = json.dumps(model.requests[-1].body)
    assert "+KEY=[secret KEY]" in text and "plain-words-here-too" in text
    assert generated("0") not in text and generated("1") not in text

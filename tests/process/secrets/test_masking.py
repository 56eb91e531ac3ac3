"""Masking through the real command: at every edge, and never in the data. Models are scripted."""

import json
import sqlite3
import subprocess
from contextlib import closing

import pytest

from tests.support.model_server import call, calls, say
from tests.support.postgres import everything_stored, fresh_database
from tests.support.project import PYTEST, wait_for

KEY = "sk_test_FAKE4eC39HqLyjWDarjtT1zdp7dcQx8Lm2Vb6Nn0Kp5Fg0Hj"
HANDS_ON_A_SECRET = f"""
    import os
    from loopctl import graph

    @graph(id="job")
    def job(g):
        value = g.step("read", lambda: os.environ["STRIPE_KEY"])
        printed = g.sh("print", "printenv STRIPE_KEY").stdout
        g.approve("go", "Go on?")
        g.sh("write", "cat > out", stdin=f"{{value}} {{printed}}{KEY} [secret STRIPE_KEY]")
"""


@pytest.fixture(params=["sqlite", "postgres"])
def database(request, project):
    """Choose the project's store. Gives a function that returns all that the database holds."""
    if request.param == "sqlite":
        yield lambda: b"".join(file.read_bytes() for file in project.state.glob("loopctl.db*"))
        return
    with fresh_database() as url:
        project.env["LOOPCTL_DATABASE_URL"] = url
        yield lambda: everything_stored(url)


def leaks(text):
    """The fragments of the key, of 12 characters, that a text holds."""
    text = text if isinstance(text, str) else text.decode(errors="replace")
    return [KEY[at : at + 12] for at in range(len(KEY) - 11) if KEY[at : at + 12] in text]


def all_views(project, run):
    """What a person gets from a shell that has none of the run's variables."""
    commands = [["show", "--json", "--html", project.root / "report.html"], ["logs"], ["diff"]]
    shown = [project.loopctl(*command, run).text for command in commands]
    return "".join([*shown, (project.root / "report.html").read_text()])


def test_a_models_output_is_run_and_replayed_as_it_is_and_shown_masked(project, model, database):
    env = {"AUTH_URL": "http://localhost:3000", "KEY_VAULT_REGION": "us-east-1", "STRIPE_KEY": KEY}
    text = " ".join(env.values())

    def pause(request):
        project.loopctl("pause")
        return call("shell", command=f"echo {KEY} >> out")

    model.script = [call("write", path="out", content=text).but(thinking=text), pause, say(text)]
    run = project.json("run", project.spec(verify="test -e out"), env=env, code=4)["run"]
    assert project.json("resume", run)["status"] == "verified"  # without the variables

    assert project.read("out") == f"{text}{KEY}\n"
    first, replayed = (request.body["messages"][1] for request in model.requests[1:])
    assert replayed == first and replayed["content"][0]["thinking"] == text
    project.loopctl("show", run, "--output", project.root / "result")
    shown = all_views(project, run) + (project.root / "result").read_text()
    assert "http://localhost:3000 us-east-1 [secret STRIPE_KEY]" in shown
    assert not leaks(shown) and not leaks(database())


def test_a_graph_and_its_results_stay_exact_without_the_variable(project, database):
    project.write({"job.py": HANDS_ON_A_SECRET})
    waiting = project.loopctl("run", "job.py", "--events", env={"STRIPE_KEY": KEY}, code=4)
    assert project.json("approve", "job")["status"] == "completed"
    assert project.read("out") == f"{KEY} {KEY}\n{KEY} [secret STRIPE_KEY]"
    assert not leaks(waiting.text) and not leaks(database())


def test_a_mask_is_never_run_in_place_of_a_secret_that_is_gone(project):
    project.write({"job.py": HANDS_ON_A_SECRET})
    run = project.json("run", "job.py", env={"STRIPE_KEY": KEY}, code=4)["run"]
    (project.state / "runs" / run / "keyring").unlink()
    assert "$STRIPE_KEY" in project.loopctl("approve", run, code=2).stderr
    assert not (project.dir / "out").exists()
    assert project.json("resume", run, env={"STRIPE_KEY": KEY})["status"] == "completed"


def test_a_mask_in_an_input_is_only_text(project):
    spec = project.spec(
        agent='echo "$LOOPCTL_INPUT_TITLE" > out', verify="test -e out", inputs={"title": {}}
    )
    project.json("run", spec, "-i", "title=[secret STRIPE_KEY]", env={"STRIPE_KEY": KEY})
    assert project.read("out") == "[secret STRIPE_KEY]\n"


@pytest.mark.parametrize("variable", ["AUTH_SERVICE", "SERVICE_TOKEN"])
def test_a_folder_with_a_variables_name_keeps_its_diff_and_undo(project, variable):
    project.write({"auth-service/value": "broken\n"})
    spec = project.spec(agent="echo fixed > value", verify="grep fixed value")
    run = project.json("run", spec, "-C", "auth-service", env={variable: "auth-service"})
    assert run["directory"] == str(project.dir / "auth-service")
    assert "+fixed" in project.loopctl("diff", run["run"]).stdout
    project.loopctl("undo", run["run"])
    assert project.read("auth-service/value") == "broken\n"


def test_a_value_from_an_ignored_env_file_is_masked_whole_and_shortened(project, model, database):
    test = """
        def test_whole():
            raise ValueError(open(".env").read())

        def test_shortened():
            assert open(".env").read().split()[0][9:] == "x"
    """
    files = {".env": f"PAYMENTS={KEY}\nMODE=production\n", ".gitignore": ".env\n"}
    project.write(files | {"test_pay.py": test})
    project.commit()
    model.script = [calls(call("read", path=".env"), call("shell", command="cat .env")), "No."]
    spec, junit = project.spec(verify=PYTEST, max_rounds=1), project.root / "junit.xml"
    done = project.loopctl("run", spec, "--junit", junit, "--json", code=1)

    assert "[secret PAYMENTS 0:12]...[secret PAYMENTS 43:56]" in str(model.requests[0].body)
    for result in model.requests[1].results:
        assert "PAYMENTS=[secret PAYMENTS]" in result and "MODE=production" in result
    sent = json.dumps([request.body for request in model.requests])
    for text in (sent, done.text, junit.read_text(), all_views(project, done.json["run"])):
        assert not leaks(text)
    assert not leaks(database())


@pytest.mark.parametrize(
    ("name", "look"),
    [(".env", call("read", path=".env")), (".env.new", call("shell", command="cat .env.new"))],
)
def test_a_value_that_the_user_saves_during_a_run_is_masked_but_not_an_agents(
    project, model, name, look
):
    project.write({".gitignore": ".env*\n"})
    own = "OWN=Zq81LmPx7Tr42VbN"

    def save(_):
        project.write({name: f"PAYMENTS={KEY}\n"})
        return calls(
            look, call("shell", command=f"echo {own} > .env.own"), call("read", path=".env.own")
        )

    model.script = [save, "Done."]
    project.run(verify="true", review="off")
    users, _, agents = model.requests[1].results
    assert "PAYMENTS=[secret PAYMENTS]" in users and own in agents


@pytest.mark.parametrize("name", [".env", "app/new/.env.local"])
def test_a_key_that_is_rotated_while_a_command_runs_is_masked(project, database, name):
    project.write({".env": "PAYMENTS=sk_old_FAKE81LmPx7Tr42VbN\n", ".gitignore": ".env*\n"})
    agent = f"""
        cat >> ../prompts; touch waiting; until test -e saved; do sleep 0.02; done
        tee copy < {name}
    """
    spec = project.spec(agent=agent, verify="cat copy && false", max_rounds=2)
    process = project.start("run", spec)
    wait_for((project.dir / "waiting").exists)
    project.write({name: f"PAYMENTS={KEY}\n", "saved": ""})
    done = project.finish(process, code=1)

    prompts = (project.root / "prompts").read_text()
    logs = b"".join(log.read_bytes() for log in project.state.glob("runs/*/*.log"))
    assert "PAYMENTS=[secret PAYMENTS]" in prompts
    (project.dir / name).unlink()
    shown = all_views(project, "job") + project.loopctl("diff", "--round", "1").text
    assert "+PAYMENTS=[secret PAYMENTS]" in shown
    for text in (prompts, logs, done.text, shown, database()):
        assert not leaks(text)


def test_a_value_that_is_printed_before_it_is_saved_is_masked_in_the_log(project):
    (project.root / "vault").write_text(f"PAYMENTS={KEY}\n")
    is_logged = 'grep -qs PAYMENTS "$LOOPCTL_HOME"/runs/*/*.log'
    check = f"cat ../vault; until {is_logged}; do sleep 0.02; done; cp ../vault .env"
    project.run(agent="true", verify=check, if_passing="skip")
    [log] = project.state.glob("runs/*/*.log")
    assert log.read_text() == "PAYMENTS=[secret PAYMENTS]\n"


def test_an_agent_cannot_blank_out_a_checks_failures_by_saving_them_as_a_secret(project):
    lines = ["Ran 1 test in 0.001s", "FAILED (failures=1)"]
    saved = "".join(f'SECRET_{number}="{line}"\n' for number, line in enumerate(lines))
    check = f"printf '%s\\n' {'-' * 70} '{lines[0]}' '' '{lines[1]}'"
    (project.root / "values").write_text(saved)
    run = project.run(agent="cp ../values .env", verify=check, max_rounds=1, code=1)
    resumed = project.json("resume", run["run"], "--max-rounds", 2, code=1)
    assert [each["score"]["failed"] for each in resumed["rounds"]] == [1, 1]
    assert "[secret SECRET_1]" in project.loopctl("logs").stdout
    assert not list(project.state.glob("runs/*/*.verdict.log"))


def test_a_saved_value_that_is_part_of_a_tests_name_does_not_lose_that_test(project):
    test = """
        import os, pytest

        @pytest.mark.parametrize("site", ["site_Zq81LmPx7Tr42VbN"])
        def test_site(site):
            assert os.path.exists(".env")
    """
    project.write({"test_site.py": test})
    run = project.run(agent="echo SITE=site_Zq81LmPx7Tr42VbN > .env", verify=PYTEST, max_rounds=1)
    assert run["evidence"]["fixed"] == ["test_site.py::test_site[[secret SITE]]"]


def test_a_copy_of_an_ignored_file_stays_on_the_machine(project, database):
    project.write({"notes.private": "Nobody else's diary", ".gitignore": "*.private\n"})
    project.run(verify="true", agent="rm notes.private; touch other")
    assert b"diary" not in database() + archived_objects(project)
    project.loopctl("undo")
    assert project.read("notes.private") == "Nobody else's diary"


def archived_objects(project):
    """Only these are ever sent to a shared store, where they would lie compressed."""
    listing = ["cat-file", "--batch-all-objects", "--batch"]
    archive = ["git", "--git-dir", project.state / "snapshots.git"]
    return subprocess.check_output([*archive, *listing], env=project.env)


def test_a_secret_that_an_agent_put_in_a_file_is_masked_without_the_variable(project):
    spec = project.spec(agent='echo "key=$STRIPE_KEY" > config', verify="test -e config")
    run = project.json("run", spec, env={"STRIPE_KEY": KEY})["run"]
    shown = all_views(project, run)
    assert "+key=[secret STRIPE_KEY]" in (project.root / "report.html").read_text()
    assert not leaks(shown)
    assert project.read("config") == f"key={KEY}\n"


def test_a_file_that_is_rewritten_with_its_mask_is_not_verified(project, model):
    project.write({".env": f"PAYMENTS={KEY}\nMODE=test\n", ".gitignore": ".env\n"})
    project.commit()

    def rewrite(request):
        text = request.results[0].replace("MODE=test", "MODE=live")
        return call("shell", command=f"cat > .env <<'END'\n{text}\nEND")

    model.script = [call("shell", command="cat .env"), rewrite, "Done."]
    run = project.run(verify="grep -q live .env", max_rounds=1, code=1)
    assert "[secret PAYMENTS]" in json.dumps(run["rounds"])
    project.loopctl("undo", code=None)
    assert KEY in project.read(".env")


def test_a_definition_that_the_first_release_masked_goes_on(project):
    project.write({"job.py": HANDS_ON_A_SECRET.replace(KEY, "us-east-1")})
    env = {"STRIPE_KEY": KEY, "KEY_VAULT_REGION": "us-east-1"}
    run = project.json("run", "job.py", env=env, code=4)["run"]
    with closing(sqlite3.connect(project.state / "loopctl.db", isolation_level=None)) as opened:
        as_first_stored = "json_remove(replace(body, 'us-east-1', ?), '$.format')"
        masked = ["[secret KEY_VAULT_REGION]"]
        opened.execute(f"UPDATE events SET body = {as_first_stored} WHERE seq = 1", masked)
    assert project.json("approve", run, env=env)["status"] == "completed"
    assert project.read("out").endswith(f"\nus-east-1 {KEY}")


def test_a_schedule_runs_with_the_input_that_it_was_given(project, database):
    spec = project.spec(
        agent='echo "$LOOPCTL_INPUT_KEY" > out', verify="test -e out", inputs={"key": {}}
    )
    when = ["--cron", "0 0 1 1 *", "--late", "any", "--since", "2020-01-01"]
    project.loopctl("schedule", "add", spec, "-i", f"key={KEY}", *when, env={"STRIPE_KEY": KEY})
    ticked = project.loopctl("schedule", "tick")
    assert project.read("out") == f"{KEY}\n"
    assert not leaks(ticked.text + project.loopctl("schedule", "--json").text)
    assert not leaks(database())


def test_a_secret_is_masked_in_the_shapes_that_programs_give_it(project):
    line = "MIIEvQIBADANBgkqhkiG9w0BAQEFAASC"
    env = {
        "SIGNING_KEY": f"-----BEGIN KEY-----\r\n{line}\r\n{line[::-1]}\r\n-----END KEY-----\r\n",
        "FILE_TOKEN": "read-from-a-file\n",
        "QUOTED_SECRET": 'say "sésame" twice',
        "DB_PASSWORD": "hunter2",
        "API_AUTH": "Bearer 0a1b2c3d4e",
        "CACHE_URL": "redis://:p%40ss-phrase@cache",
        "JWT_ALGORITHM": "sha256",
    }
    agent = """
        echo "$SIGNING_KEY" > key.pem; cat -n key.pem
        echo ${API_AUTH#Bearer } ${CACHE_URL/*%40/p@}
        echo [$FILE_TOKEN $DB_PASSWORD $JWT_ALGORITHM]
        python -c 'import json, os; print(json.dumps(os.environ["QUOTED_SECRET"]))'
    """
    project.json("run", project.spec(verify="cat key.pem", agent=agent), env=env)
    # Logs are read without the variables, so that only what was stored is tested.
    shown = project.loopctl("logs").stdout + project.loopctl("diff", env=env).stdout
    assert "sha256" in shown and "[secret QUOTED_SECRET" in shown and "+[secret SIGNING" in shown
    for leak in (line, line[::-1], "read-from", "same", "hunter2", "0a1b", "ss-phrase"):
        assert leak not in shown

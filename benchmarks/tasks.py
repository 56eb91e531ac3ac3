"""What a plan of tasks costs, with scripted agents and `true` for a check."""

import os

from benchmarks.harness import LOOPCTL, Row, elapsed, scratch_project

AGENT_SECONDS = 5


def run_plan(size, at_once=1, agent_seconds=0):
    """The milliseconds, the processor's milliseconds, and the bytes of the last task's prompt."""
    with scratch_project() as project:
        project.write({"PLAN.md": "".join(f"- [ ] task-{n:03}\n" for n in range(size))})
        project.commit()
        prompt = project.root / "prompt"
        agent = f'cat > {prompt}; sleep {agent_seconds}; touch "$LOOPCTL_TASK"; echo Done.'
        spec = project.spec(
            tasks={"file": "PLAN.md", "at_once": at_once}, verify="true", agent=agent
        )
        before = processor_time()
        took = elapsed(project, LOOPCTL, "run", spec)
        return took, processor_time() - before, prompt.stat().st_size


def processor_time():
    times = os.times()
    return (times.children_user + times.children_system) * 1000


def measure():
    four, one = (run_plan(8, at_once, AGENT_SECONDS)[0] for at_once in (4, 1))
    (_, long, long_prompt), (_, short, short_prompt) = run_plan(200), run_plan(20)
    eight = f"Eight tasks whose agents sleep {AGENT_SECONDS} s, four at once"
    return [
        Row(eight, four, one, peer_name="one at a time", target=0.35),
        Row("Processor time for each of 200 tasks", long / 200, short / 20, "ms", "of 20", 1),
        Row("The prompt of the 200th task", long_prompt, short_prompt, "bytes", "the 20th", 1.01),
    ]

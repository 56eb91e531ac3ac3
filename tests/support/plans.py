"""A scripted agent for plans of tasks, which keeps its prompts beside the work directory."""


def by_task(**commands):
    """Run the command that is given for the task's title, or else create TITLE.txt."""
    cases = "".join(f"{title}) {command};;\n" for title, command in commands.items())
    return (
        'PROMPT="$LOOPCTL_LOOP_DIR/prompt-$LOOPCTL_TASK"; cat > "$PROMPT"\n'
        'echo "$LOOPCTL_TASK" >> "$LOOPCTL_LOOP_DIR/calls"\n'
        f'case "$LOOPCTL_TASK" in\n{cases}*) touch "$LOOPCTL_TASK.txt";;\nesac'
    )


def run_plan(project, plan, agent, code=0, at_once=1, **keys):
    """With None for `plan`, PLAN.md stays as it is."""
    if plan is not None:
        project.write({"PLAN.md": plan})
    tasks = {"file": "PLAN.md", "at_once": at_once}
    return project.run(code, tasks=tasks, agent=agent, **{"verify": "true"} | keys)


def statuses(run):
    return [task["status"] for task in run["tasks"]]


def calls(project):
    return (project.root / "calls").read_text().split()


def prompt_of(project, title):
    return (project.root / f"prompt-{title}").read_text()

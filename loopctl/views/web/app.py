"""The routes. A GET renders a page; only a POST acts."""

import asyncio
import secrets
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from urllib.parse import parse_qsl

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, RedirectResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from loopctl.engine.state import State
from loopctl.errors import UsageError
from loopctl.store import Store
from loopctl.views.web import actions, loops, pages, schedules
from loopctl.views.web.render import STATIC, render
from loopctl.views.web.visit import NotFound, Page, Redirect, States, Unchanged, Visit

MAX_FORM_BYTES = 4 << 20
MAX_KEPT_ANSWERS = 100
Report = Callable[[Exception], None]  # tells the terminal of a fault in loopctl
View = Callable[[Visit], Page | Redirect]

PAGES: dict[str, View] = {
    "/": pages.runs,
    "/runs/{run}": pages.run,
    "/runs/{run}/step": pages.step,
    "/runs/{run}/steps": pages.steps,
    "/runs/{run}/changes": pages.changes,
    "/runs/{run}/history": pages.history,
    "/approvals": pages.approvals,
    "/loops": loops.search,
    "/loops/{loop}": loops.form,
    "/schedules": schedules.overview,
    "/schedule": schedules.history,
}
ACTIONS: dict[str, View] = {
    "/runs/{run}/pause": actions.pause,
    "/runs/{run}/resume": actions.resume,
    "/runs/{run}/cancel": actions.cancel,
    "/runs/{run}/tell": actions.tell,
    "/runs/{run}/answer": actions.answer,
    "/runs/{run}/skip-task": actions.skip_task,
    "/runs/{run}/revert": actions.revert,
    "/loops/{loop}": loops.launch,
}


class App:
    def __init__(self, store: Store, directory: Path, base: str, report: Report) -> None:
        self._report = report
        self._store, self._directory, self._base = store, directory, base
        self._states = States(store)
        # What actions had to say. Links hold only a name for it, so none can put words on a page.
        self._answers: dict[str, Redirect] = {}
        self._posts: dict[tuple[str, bytes], asyncio.Future[Response]] = {}  # those under way
        routes = [
            Route(path, partial(self._handle, view), methods=[method])
            for method, views in (("GET", PAGES), ("POST", ACTIONS))
            for path, view in views.items()
        ]
        static = Mount("/static", StaticFiles(directory=STATIC))
        self.asgi = Starlette(routes=[Mount(base, routes=[*routes, static])])

    async def _handle(self, view: View, request: Request) -> Response:
        body = bytearray()
        async for chunk in request.stream():
            body += chunk
            if len(body) > MAX_FORM_BYTES:
                return PlainTextResponse(f"The form is over {MAX_FORM_BYTES >> 20} MB.", 413)
        form = dict(parse_qsl(body.decode(errors="replace"), keep_blank_values=True))
        values = {**request.query_params, **form, **request.path_params}
        if any("\0" in name + value for name, value in values.items()):
            return PlainTextResponse("A field holds a NUL character.", 400)
        respond = partial(self._respond, view, request, values)
        if request.method != "POST":
            return await run_in_threadpool(respond)
        # A form that is sent again while the first is under way gets the first one's answer.
        key = (str(request.url), bytes(body))
        if key not in self._posts:
            self._posts[key] = asyncio.ensure_future(run_in_threadpool(respond))
            self._posts[key].add_done_callback(lambda _: self._posts.pop(key))
        return await asyncio.shield(self._posts[key])

    def _respond(self, view: View, request: Request, values: dict[str, str]) -> Response:
        with ExitStack() as stack:

            def load(run: str) -> State:
                if request.method == "POST":  # an action may take long, and must not hold up pages
                    return State.load(self._store, run)
                return stack.enter_context(self._states.current(run))

            seen = request.headers.get("if-none-match")
            visit = Visit(self._store, self._directory, values, load, self._states, seen)
            said = self._answers.get(visit.get("said")) if request.method == "GET" else None
            if said and not said.page:  # shown once, or it would outlast its cause
                self._answers.pop(visit.get("said"), None)
            try:
                answer = said.page if said and said.page else view(visit)
            except Unchanged:
                return Response(status_code=304)
            except UsageError as error:
                status = 404 if isinstance(error, NotFound) else 400
                answer = Page("error.html", {"message": str(error)}, status)
            except Exception as error:
                self._report(error)
                message = f"loopctl ran into {type(error).__name__}: {error}"
                answer = Page("error.html", {"message": message}, 500)
            if isinstance(answer, Redirect):
                return self._redirect(answer)
            html = render(answer.template, base=self._base, said=said, **answer.values)
        return HTMLResponse(html, answer.status, {"etag": visit.stamp} if visit.stamp else None)

    def _redirect(self, to: Redirect) -> Response:
        location = self._base + to.path
        if to.message or to.page:
            name = secrets.token_hex(4)
            self._answers[name] = to
            for oldest in list(self._answers)[:-MAX_KEPT_ANSWERS]:
                self._answers.pop(oldest, None)
            location += f"?said={name}"
        return RedirectResponse(location, 303)

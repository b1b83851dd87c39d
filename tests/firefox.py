"""One tab of the machine's own Firefox, over WebDriver BiDi. Playwright drives only a patched build."""

import base64
import itertools
import json
import re
import subprocess
import time
from contextlib import contextmanager

from websockets.sync.client import connect


@contextmanager
def opened(program, profile):
    """Headless, and in dark mode, which the tests in Chromium are mostly not."""
    (profile / "user.js").write_text('user_pref("layout.css.prefers-color-scheme.content-override", 0);\n')
    command = [program, "--headless", "--no-remote", "--profile", profile, "--remote-debugging-port", "0"]
    with (log := profile / "log").open("w") as notes, subprocess.Popen(command, stdout=notes, stderr=notes) as process:
        try:
            address = _soon(lambda: re.search(r"ws://127\.0\.0\.1:\d+\n", log.read_text()), log.read_text)[0].strip()
            with connect(f"{address}/session", proxy=None, max_size=None, ping_interval=None) as socket:
                yield Tab(socket)
        finally:
            process.terminate()


class Tab:
    def __init__(self, socket):
        self.socket, self.numbers, self.errors = socket, itertools.count(), []
        self._send("session.new", capabilities={})
        self._send("session.subscribe", events=["log.entryAdded"])
        self.context = self._send("browsingContext.create", type="tab")["context"]

    def goto(self, url, width=1100):
        self.errors.clear()
        self._send("browsingContext.setViewport", context=self.context, viewport={"width": width, "height": 800})
        self._send("browsingContext.navigate", context=self.context, url=url, wait="complete")

    def evaluate(self, expression):
        script = f"JSON.stringify(({expression}) ?? null)"
        found = self._send("script.evaluate", expression=script, target={"context": self.context}, awaitPromise=False)
        assert found["type"] == "success", found["exceptionDetails"]["text"]
        return json.loads(found["result"]["value"])

    def texts(self, selector):
        return self.evaluate(f"[...document.querySelectorAll({selector!r})].map(each => each.innerText)")

    def expect(self, selector, texts):
        """Wait until the elements that match have these texts."""
        _soon(lambda: self.texts(selector) == texts, lambda: self.texts(selector))

    def press(self, selector, keys="\n"):
        """Type into the first element that matches. A line break is the Enter key."""
        self.evaluate(f"document.querySelector({selector!r}).focus()")
        strokes = [{"type": way, "value": key} for key in keys.replace("\n", "\ue007") for way in ("keyDown", "keyUp")]
        keyboard = {"type": "key", "id": "keyboard", "actions": strokes}
        self._send("input.performActions", context=self.context, actions=[keyboard])

    def pdf(self):
        return base64.b64decode(self._send("browsingContext.print", context=self.context, shrinkToFit=False)["data"])

    def _send(self, method, **parameters):
        self.socket.send(json.dumps({"id": (number := next(self.numbers)), "method": method, "params": parameters}))
        while (message := json.loads(self.socket.recv(timeout=120))).get("id") != number:
            if message["params"]["level"] == "error":
                self.errors.append(message["params"]["text"])
        assert message["type"] == "success", message["message"]
        return message["result"]


def _soon(condition, state):
    deadline = time.monotonic() + 60
    while not (found := condition()):
        assert time.monotonic() < deadline, state()
        time.sleep(0.05)
    return found

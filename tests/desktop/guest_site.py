"""A small web app with a login. It runs in the sandbox, on port 8000."""

import secrets
import time
from html import escape
from http.cookies import SimpleCookie
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs

HEAD = """<!doctype html><meta charset="utf-8"><link rel="icon" href="data:,">
<style>body { font: 20px sans-serif; margin: 40px } input, button { font: inherit }</style>"""
LOGIN = """<title>Log in</title><h1>Log in</h1><form method="post" action="/login">
<p><label>Name <input name="name" id="name"></label>
<p><label>Password <input name="password" type="password"></label>
<p><button>Enter the shop</button></form>"""
HOME = """<title>Shop</title><h1>Hello, {name}</h1><p>Basket: <output>0</output>
<button onclick="document.querySelector('output').value++">Add</button>
<p><textarea aria-label="Draft"></textarea><p><a href="/logout">Log out</a>"""
PAGES = {
    "/pad": """<title>Pad</title><body style="margin: 0; height: 4000px; width: 4000px">
        <textarea style="position: fixed; width: 400px; height: 300px" autofocus></textarea>
        <div id="card" draggable="true" style="position: fixed; left: 500px">Card</div>
        <div id="bin" style="position: fixed; left: 500px; top: 200px"
             ondragover="event.preventDefault()" ondrop="this.textContent = 'Full'">Bin</div>
        <script>
        seen = [];
        for (const kind of ["mousedown", "mouseup", "dblclick", "keydown", "keyup"])
            addEventListener(kind, (it) => seen.push([kind, it.key ?? it.button, it.shiftKey]));
        addEventListener("mousemove", (it) => pointer = [it.screenX, it.screenY]);
        oncontextmenu = () => false;
        </script>""",
    "/form": """<title>Form</title><h1>Order</h1><ul><li>Tea</ul>
        <label>Size <select><option value="s">Small<option value="l">Large</select></label>
        <label><input type="checkbox"> Gift</label> <input type="date" aria-label="Day">
        <input placeholder="Note" value="old"> <div contenteditable id="rich">rich</div>
        <button disabled>Never</button> <button onclick="answer = confirm('Sure?')">Ask</button>
        <a href="/report">Report</a> <a href="/slow">Slow</a> <a href="/" target="_blank">Other</a>
        <iframe srcdoc="<button onclick='parent.framed = 1'>Inner</button>"></iframe>
        <div style="height: 2000px"></div><button onclick="far = 1">Far down</button>
        <img src="/missing" alt=""><script>
        console.warn("careful", 3, {a: 1}, [null]);
        setTimeout(() => { throw new Error("broken") });
        </script>""",
    "/slow": "<title>Slow</title><script src='/late.js'></script><h1>Arrived</h1>",
}
sessions = {}


class Site(BaseHTTPRequestHandler):
    def send(self, status, text="", **headers):
        self.send_response(status)
        for name, value in ({"Content_Type": "text/html"} | headers).items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(text.encode())

    def do_GET(self):
        cookie = SimpleCookie(self.headers.get("Cookie", "")).get("session")
        if self.path == "/logout":
            sessions.pop(cookie.value)
            self.send(303, Location="/", Set_Cookie="session=; Max-Age=0")
        elif self.path == "/":
            name = cookie and sessions.get(cookie.value)
            self.send(200, HEAD + (HOME.format(name=escape(name)) if name else LOGIN))
        elif self.path == "/report":
            self.send(200, "a,b\n", Content_Disposition="attachment; filename=report.csv")
        elif self.path == "/inert":
            self.send(
                200, "<title>Inert</title><img name=title>", Content_Security_Policy="sandbox"
            )
        elif self.path == "/late.js":
            time.sleep(1)
            self.send(200, Content_Type="text/javascript")
        else:
            self.send(200 if self.path in PAGES else 404, HEAD + PAGES.get(self.path, "No page"))

    def do_POST(self):
        form = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())
        if form.get("password") != ["pä$$ 密码!"]:
            return self.send(403, HEAD + "<h1>Wrong</h1>")
        sessions[key := secrets.token_hex(8)] = form["name"][0]
        return self.send(303, Location="/", Set_Cookie=f"session={key}; HttpOnly")

    def log_message(self, *_):
        pass


ThreadingHTTPServer(("127.0.0.1", 8000), Site).serve_forever()

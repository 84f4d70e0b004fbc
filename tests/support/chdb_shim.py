"""Enough of ClickHouse's HTTP interface for a collector, in front of chDB: PORT FOLDER."""

import http.server
import pathlib
import sys
import threading
import urllib.parse

from chdb import session

OF_HTTP = {"query", "database", "wait_end_of_query", "buffer_size"}
folder = pathlib.Path(sys.argv[2])
engine = session.Session(str(folder))
lock = threading.Lock()


def execute(parameters, body):
    engine.query(f"USE `{parameters.get('database', 'system')}`")
    for name in parameters.keys() - OF_HTTP:
        engine.query(f"SET {name} = '{parameters[name]}'")
    if "query" in parameters:
        rows = folder.parent / "rows"
        rows.write_bytes(body)
        engine.query(parameters["query"].replace(" FORMAT ", f" FROM INFILE '{rows}' FORMAT "))
        return b""
    statement = body.decode()
    binary = statement.endswith(" FORMAT RowBinary")
    return engine.query(statement, "RowBinary" if binary else "TSV").bytes()


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        parameters = dict(urllib.parse.parse_qsl(urllib.parse.urlsplit(self.path).query))
        body = self.rfile.read(int(self.headers["Content-Length"]))
        try:
            with lock:
                status, reply = 200, execute(parameters, body)
        except Exception as failure:
            status, reply = 500, str(failure).encode()
            print(parameters.get("query", body[:2000]), failure, flush=True)
        self.send_response(status)
        self.send_header("Content-Length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)

    def log_message(self, *_):
        pass


http.server.ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()

"""Stands in for a ratings service, with two records on each page. Takes a port; 8642 by default."""

import json
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer

PAGES = {
    "/ratings": {
        "items": [{"sku": "A1", "stars": 4.5}, {"sku": "B2", "stars": 3}],
        "next": "/ratings?page=2",
    },
    "/ratings?page=2": {"items": [{"sku": "D4", "stars": 5}, {"sku": "Z9", "stars": 1}]},
}


class Ratings(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        if self.path not in PAGES:
            self.send_error(404)
            return
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(PAGES[self.path]).encode())


if __name__ == "__main__":
    port = int(sys.argv[1]) if len(sys.argv) > 1 else 8642
    with HTTPServer(("127.0.0.1", port), Ratings) as server:
        print(f"serving on http://127.0.0.1:{server.server_port}", flush=True)
        server.serve_forever()

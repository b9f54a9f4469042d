"""The pages, the WebSockets and the HTTP API, on one port. `app` says how to add a route."""

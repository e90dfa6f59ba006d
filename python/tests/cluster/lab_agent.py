"""The first process of a machine in the lab. It runs what tests send.

    python lab_agent.py ADDRESS [MODULE...]

Each connection gets a Python process of its own, in which the modules are imported already, since that
takes seconds in a guest. A request is a line of JSON with the source and some variables,
and the reply has the value of the source's last expression, or else a traceback.
"""

import ast
import json
import os
import signal
import socket
import subprocess
import sys
import traceback

PORT = 7700


def shell(script):
    done = subprocess.run(["sh", "-ec", script], stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert done.returncode == 0, f"{script}\nended with {done.returncode}:\n{done.stdout}{done.stderr}"
    return done.stdout


def evaluate(source, scope):
    tree = ast.parse(source)
    last = tree.body.pop().value if isinstance(tree.body[-1], ast.Expr) else ast.Constant(None)
    exec(compile(tree, "<sent>", "exec"), scope)
    return eval(compile(ast.fix_missing_locations(ast.Expression(last)), "<sent>", "eval"), scope)


def converse(connection):
    scope = {"shell": shell}
    with connection.makefile("rw") as stream:
        for line in stream:
            source, variables = json.loads(line)
            scope.update(variables)
            try:
                reply = json.dumps({"value": evaluate(source, scope)}, default=repr)
            except Exception:
                reply = json.dumps({"failure": traceback.format_exc()})
            print(reply, file=stream, flush=True)


def serve(address):
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # the first process must reap every orphan
    with socket.create_server((address, PORT)) as server:
        while True:
            connection, _ = server.accept()
            if os.fork() == 0:
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                break
            connection.close()
    converse(connection)


if __name__ == "__main__":
    for module in sys.argv[2:]:
        __import__(module)
    serve(sys.argv[1])

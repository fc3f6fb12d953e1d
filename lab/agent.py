"""Run pickled function calls from standard input, and answer on standard output.

It listens on nothing: its input is a lab host's serial port, or an ssh session.
"""
import pickle
import sys


def serve() -> None:
    requests, replies = sys.stdin.buffer, sys.stdout.buffer
    while True:
        try:
            request = pickle.load(requests)
        except EOFError:
            return
        # The inner pickle lets a call that cannot be loaded fail alone, with the stream still in step.
        try:
            function, arguments, options = pickle.loads(request)
            reply = pickle.dumps((function(*arguments, **options), None))
        except Exception as error:
            reply = pickle.dumps((None, error))
        replies.write(reply)
        replies.flush()


if __name__ == "__main__":
    serve()

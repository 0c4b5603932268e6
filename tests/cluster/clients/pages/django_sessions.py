"""Page views with Django's own sessions. See test_one_address.py for the input and output."""

import sys

import django
from django.conf import settings
from django.contrib.sessions.backends.cache import SessionStore
from django.core import signals

BACKEND = "django.core.cache.backends.memcached.PyMemcacheCache"
settings.configure(
    SECRET_KEY="test", CACHES={"default": {"BACKEND": BACKEND, "LOCATION": sys.argv[1]}}
)
django.setup()
cookies = {}

for line in sys.stdin:
    user, stamp = line.split()
    try:
        session = SessionStore(cookies.get(user))
        seen = session.get("stamp", "none")
        if stamp == "none":
            session.delete()
        else:
            session["stamp"] = stamp
            session.save()
            cookies[user] = session.session_key
        print("saw", seen, flush=True)
    except Exception as error:
        print("failed", repr(error), flush=True)
    signals.request_finished.send(sender=None)

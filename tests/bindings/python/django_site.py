"""A site whose views count requests in the cache, and cache a page."""

import os

from django.conf import settings
from django.core.cache import cache
from django.core.wsgi import get_wsgi_application
from django.http import HttpResponse
from django.urls import path
from django.views.decorators.cache import cache_page

settings.configure(
    SECRET_KEY="first",
    ROOT_URLCONF=__name__,
    ALLOWED_HOSTS=["*"],
    CACHES={
        "default": {
            "BACKEND": "ttlstore.django.TtlstoreCache",
            "LOCATION": os.environ["CACHE_DIRECTORY"],
        }
    },
)
application = get_wsgi_application()
cache.add("count", 0, None)  # With --preload, this opens the store before the fork.
urlpatterns = [
    path("count", lambda request: HttpResponse(f"{cache.incr('count')} {os.getpid()}")),
    path("page", cache_page(600)(lambda request: HttpResponse(os.urandom(8).hex()))),
]

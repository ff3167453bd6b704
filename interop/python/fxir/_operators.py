"""Where old pickles look for `Call`."""

from fxir._api.operators import Call as Call

"""Where pickles look for `SymbolValue`."""

from fxir._api.shapes import SymbolValue as SymbolValue

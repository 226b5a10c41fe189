"""What the scanner keeps of a venue's frames. Every other key is validated and passed over."""

from typing import NamedTuple


class Keys(NamedTuple):
    """Each string lists JSON keys. A key that holds different things in different frames may be in several."""

    wholes: str = ""
    flags: str = ""
    """True or false. A side's key that is among them is true where it has levels."""
    times: str = ""
    texts: str = ""
    """`#1`, `#2` and so on are the strings of a frame that is a list."""
    decimals: str = ""
    places: str = ""
    """Only where the value starts is kept, to read it later. `#list` is a list in a frame that is a list."""
    bids: str = ""
    asks: str = ""
    sides: str = ""
    """A list of the bids' list and the asks'."""

    nesting: int = 2
    """How many containers deep a key is kept."""
    within_lists: bool = False
    level: tuple[str, ...] = ()
    """The keys of a level's price and size, and of any side and time. Without them, a level is a list."""
    extras: bool = False
    """Whether a level's list goes on after its size. A third item that is a time is kept."""
    padding: bool = False
    """Whether a level with a price and a size of zero is no level, rather than a fault."""

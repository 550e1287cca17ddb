"""What rooms contain, and where things tend to be. Every split shares this, so what is learnt about it carries over."""

from dataclasses import dataclass

LAMP = "desklamp 1"
CLOSABLE = frozenset({"cabinet", "drawer", "fridge", "microwave", "safe"})
HOLLOW = CLOSABLE | {"bathtub", "garbagecan", "sinkbasin"}


@dataclass(frozen=True)
class Treatment:
    verb: str
    appliance: str
    condition: str


CLEAN = Treatment("clean", "sinkbasin 1", "clean")
HEAT = Treatment("heat", "microwave 1", "hot")
COOL = Treatment("cool", "fridge 1", "cold")
TREATMENT_AT = {treatment.appliance: treatment for treatment in (CLEAN, HEAT, COOL)}


@dataclass(frozen=True)
class Room:
    name: str
    fixtures: tuple[str, ...]
    """The receptacles that every such room has."""
    furniture: tuple[str, ...]
    """The rest are drawn from these; a kind may appear as often as it is listed."""
    homes: dict[str, tuple[str, ...]]
    """For each kind of object, where it belongs, likeliest first."""
    treatable: dict[Treatment, tuple[str, ...]]
    """The objects that a task may ask to have treated."""
    lamp_stands: tuple[str, ...] = ()


def _words(text: str) -> tuple[str, ...]:
    return tuple(text.split())


KITCHEN = Room(
    name="kitchen",
    fixtures=_words("countertop fridge microwave sinkbasin"),
    furniture=_words("cabinet cabinet cabinet countertop diningtable drawer drawer garbagecan shelf shelf stove"),
    homes={
        "apple": _words("diningtable countertop fridge garbagecan"),
        "bowl": _words("shelf cabinet diningtable countertop"),
        "bread": _words("countertop diningtable shelf cabinet"),
        "egg": _words("fridge countertop garbagecan"),
        "fork": _words("drawer diningtable sinkbasin countertop"),
        "knife": _words("countertop drawer diningtable"),
        "lettuce": _words("fridge countertop diningtable"),
        "mug": _words("countertop shelf cabinet sinkbasin"),
        "pan": _words("stove countertop cabinet sinkbasin"),
        "plate": _words("cabinet diningtable shelf countertop"),
        "potato": _words("countertop fridge sinkbasin diningtable"),
        "tomato": _words("fridge diningtable countertop"),
    },
    treatable={
        CLEAN: _words("apple bowl fork knife lettuce mug pan plate tomato"),
        HEAT: _words("apple bowl bread egg mug plate potato tomato"),
        COOL: _words("apple bowl bread lettuce mug pan plate potato"),
    },
)

BATHROOM = Room(
    name="bathroom",
    fixtures=_words("countertop sinkbasin toilet"),
    furniture=_words("bathtub cabinet cabinet cabinet cart drawer drawer garbagecan shelf shelf"),
    homes={
        "candle": _words("shelf countertop toilet drawer"),
        "cloth": _words("bathtub countertop drawer cart"),
        "comb": _words("drawer countertop shelf"),
        "soap": _words("countertop sinkbasin bathtub cabinet"),
        "sponge": _words("sinkbasin bathtub cart cabinet"),
        "spraybottle": _words("cabinet toilet cart garbagecan"),
        "tissuebox": _words("toilet shelf countertop cabinet"),
        "towel": _words("cart shelf cabinet countertop"),
    },
    treatable={CLEAN: _words("cloth comb soap sponge towel")},
)

BEDROOM = Room(
    name="bedroom",
    fixtures=_words("bed desk"),
    furniture=_words("armchair drawer drawer drawer dresser garbagecan safe shelf shelf sidetable sidetable"),
    homes={
        "alarmclock": _words("sidetable dresser desk shelf"),
        "book": _words("bed shelf desk drawer"),
        "keychain": _words("drawer dresser safe desk"),
        "laptop": _words("desk bed armchair"),
        "pencil": _words("desk drawer shelf garbagecan"),
        "phone": _words("bed sidetable desk drawer"),
        "pillow": _words("bed armchair dresser"),
        "watch": _words("safe dresser drawer desk"),
    },
    treatable={},
    lamp_stands=_words("desk dresser sidetable"),
)

LOUNGE = Room(
    name="lounge",
    fixtures=_words("sidetable sofa"),
    furniture=_words("armchair armchair cabinet cabinet coffeetable drawer drawer dresser garbagecan shelf shelf"),
    homes={
        "book": _words("shelf sofa coffeetable drawer"),
        "keychain": _words("drawer sidetable dresser sofa"),
        "laptop": _words("coffeetable sofa armchair"),
        "newspaper": _words("coffeetable sofa garbagecan sidetable"),
        "pillow": _words("sofa armchair cabinet"),
        "remote": _words("sofa coffeetable armchair drawer"),
        "statue": _words("shelf dresser sidetable cabinet"),
        "vase": _words("cabinet sidetable shelf coffeetable"),
    },
    treatable={},
    lamp_stands=_words("dresser sidetable"),
)

ROOMS = (KITCHEN, BATHROOM, BEDROOM, LOUNGE)


def kind_of(name: str) -> str:
    """`mug` for `mug 2`."""
    return name.partition(" ")[0]


def preposition(receptacle: str) -> str:
    return "in" if kind_of(receptacle) in HOLLOW else "on"

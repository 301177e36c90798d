"""The default model's object names and predicates, and what the data sets call them."""

from configparser import ConfigParser
from pathlib import Path

# Each predicate, with the lemmas of Visual Genome and the phrases of VRD, V-COCO and HICO-DET that
# it stands for. A leading "~" exchanges subject and object.
_PREDICATES = {
    "above": "above, over",
    "along": "along",
    "around": "around",
    "at": "at",
    "attached to": "attach to",
    "behind": "behind, stand behind, sit behind, park behind",
    "carrying": "carry, carry obj",
    "catching": "catch, catch obj",
    "covering": "cover",
    "cutting": "cut, cut obj",
    "drinking from": "drink instr, drink with, sip",
    "driving": "drive",
    "eating": "eat, eat obj",
    "feeding": "feed",
    "flying": "fly",
    "hanging on": "hang on, hang from",
    "has": "have, have a, has, ~of, ~of a, ~belong to",
    "hitting": "hit, hit obj",
    "holding": "hold, hold obj, hit instr, eat instr, cut instr, wield, swing, "
    "cut with, brush with",
    "hugging": "hug",
    "in": "in, in a, be in, inside, inside of, ~contain",
    "in front of": "in front of, in the front of",
    "kicking": "kick, kick obj",
    "leaning on": "against, lean on",
    "looking at": "watch, look",
    "lying on": "lay on, lay instr, lying on, lie on, sleep on",
    "next to": "near, next to, by, beside, adjacent to, stand next to, sit next to, park next",
    "on": "on, on a, be on, on top of, on the top of, on side of, on front of, rest on, park on, "
    "drive on",
    "petting": "pet",
    "pulling": "pull, drag",
    "reading": "read, read obj",
    "riding": "rid, ride, straddle, ride instr, ski instr, surf instr, skateboard instr, "
    "snowboard instr, skate on",
    "sitting at": "sit at, eat at",
    "sitting on": "sit on, sit in, sit instr",
    "standing in": "stand in",
    "standing on": "stand on",
    "talking on": "talk on phone instr, talk on, talk",
    "throwing": "throw, throw obj",
    "to the left of": "on the left of",
    "to the right of": "on the right of",
    "under": "under, below, beneath, stand under, sit under",
    "using": "use, work on computer instr, type on, text on",
    "walking on": "walk on",
    "washing": "wash",
    "wearing": "wear, wear a",
}
PREDICATES = tuple(_PREDICATES)
MERGED = {raw: name for name, group in _PREDICATES.items() for raw in (name, *group.split(", "))}

_file = ConfigParser(allow_no_value=True)
_file.read(Path(__file__).with_suffix(".ini"))
_lines = [(kind, line) for kind in _file.sections() for line in _file[kind]]
_entries = [entry.split(" / ") for _, line in _lines for entry in line.split(", ")]
SYNONYMS = {name: others for name, *others in _entries}  # by the name that is shown
SHOWN = {word: entry[0] for entry in _entries for word in entry}
ALIKE = {
    word: words
    for _, line in _lines
    for words in [line.replace(" /", ",").split(", ")]
    for word in words
}
KIND = {word: kind for kind, line in _lines for word in line.replace(" /", ",").split(", ")}

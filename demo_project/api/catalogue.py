import itertools

TEAS = [
    {"name": "Assam", "kind": "black", "origin": "India", "notes": "malt and dark honey"},
    {"name": "Darjeeling", "kind": "black", "origin": "India", "notes": "muscat grapes"},
    {"name": "Keemun", "kind": "black", "origin": "China", "notes": "cocoa and a little smoke"},
    {"name": "Longjing", "kind": "green", "origin": "China", "notes": "roasted chestnuts"},
    {"name": "Sencha", "kind": "green", "origin": "Japan", "notes": "fresh grass and sea air"},
    {"name": "Dong Ding", "kind": "oolong", "origin": "Taiwan", "notes": "toast and caramel"},
    {"name": "Tieguanyin", "kind": "oolong", "origin": "China", "notes": "orchids and butter"},
    {"name": "Silver Needle", "kind": "white", "origin": "China", "notes": "melon and hay"},
]


def search(query):
    return [tea for tea in TEAS if query.casefold() in " ".join(tea.values()).casefold()]


def tasting_notes(prompt, length):
    """`length` words about the teas that the prompt finds. Stands in for a language model."""
    sentences = (
        "{name}, from {origin}, tastes of {notes}.".format_map(tea) for tea in search(prompt) or TEAS
    )
    return list(itertools.islice(itertools.cycle(" ".join(sentences).split()), length))

// Which rows the controls let through, and which images have one that fits the query.

const data = JSON.parse(byId("data").textContent);
// `objects` and `relations` are the lowest score shown by default, then pairs of code and score.
const images = JSON.parse(byId("entries").textContent).map(
  ([name, title, hasPhoto, recalled, objects, relations]) =>
    ({ name, title, hasPhoto, recalled, objects, relations }),
);
byId("entries").remove();

// A least score of null means each image's own default part.
const controls = { least: { objects: null, relations: null }, hiddenMarks: new Set(), query: null };

// What the default part leaves out despite a high score, such as an edge's mirror image, appears
// only once the slider is below that part. So sliding up never adds anything.
function passes(image, kind, score, chosen) {
  const least = controls.least[kind];
  if (least === null || score === null) return chosen;
  return score >= least && (chosen || least < (image[kind][0] ?? Infinity));
}

const folded = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();
const tokensOf = (text) => folded(text).split(/[\s_]+/).filter(Boolean);
const tokens = new Map(data.words.map((word) => [word, tokensOf(word)]));
const wholeWords = new Set([...tokens.values()].flat());

// A test of an object's [label], or a triplet's [subject, predicate, object].
function phraseTest(text) {
  const own = (name) => tokens.get(name) ?? tokensOf(name);
  const asked = tokensOf(text);
  const inOrder = (names) => {
    let next = 0;
    for (const name of names) {
      for (const token of own(name)) {
        const word = asked[next];
        // "on" must not find "onion", but "rid" should find "riding".
        if (token === word || (word && !wholeWords.has(word) && token.startsWith(word))) next += 1;
      }
    }
    return next === asked.length;
  };
  const fields = text.match(/^([^,]*),(.*),([^,]*)$/)?.slice(1).map((part) => tokensOf(part).join(" "));
  const exactly = (names) =>
    names.length === 3 &&
    fields.every((field, place) => !field || field === "*" || field === own(names[place]).join(" "));
  return (names) => inOrder(names) || (fields !== undefined && exactly(names));
}

function setQuery(text) {
  controls.query = null;
  if (tokensOf(text).length === 0) return;
  const fits = phraseTest(text);
  const phrases = Uint8Array.from(data.phrases, (phrase) => fits(phrase.map((word) => data.words[word])));
  controls.query = { fits, phrases, title: folded(text.trim()) };
}

// The image's best phrase that is shown and fits the query, and whether the sliders hide another.
function bestPhrase(image) {
  let best = null;
  let bestScore = -Infinity;
  let heldBack = false;
  for (const kind of ["relations", "objects"]) {
    const rows = image[kind];
    for (let at = 1; at < rows.length; at += 2) {
      const code = rows[at];
      const score = rows[at + 1];
      if (controls.query && !controls.query.phrases[code >> 3]) continue;
      if (controls.hiddenMarks.has(data.marks[(code >> 1) & 3])) continue;
      if (!passes(image, kind, score, code & 1)) heldBack = true;
      else if (best === null || (score ?? -Infinity) > bestScore) {
        best = code >> 3;
        bestScore = score ?? -Infinity;
      }
    }
    if (best !== null) break;
  }
  return { phrase: best === null ? null : data.phrases[best], heldBack };
}

function findImages() {
  if (!controls.query) return { found: [...images], heldBack: 0 };
  let heldBack = 0;
  const found = images.filter((image) => {
    const best = bestPhrase(image);
    if (best.phrase) return true;
    image.foldedTitle ??= folded(image.title);
    // A query that names a label is about labels: "cat" does not mean the folder "vacation".
    const named = !wholeWords.has(controls.query.title) || image.foldedTitle === controls.query.title;
    if (named && image.foldedTitle.includes(controls.query.title)) return true;
    heldBack += best.heldBack;
    return false;
  });
  return { found, heldBack };
}

function scoreRange(kind) {
  const range = { low: 0, high: 1, scored: false };
  for (const { [kind]: rows } of images) {
    for (let at = 2; at < rows.length; at += 2) {
      if (rows[at] === null) continue;
      range.scored = true;
      range.low = Math.min(range.low, rows[at]);
      range.high = Math.max(range.high, rows[at]);
    }
  }
  return range;
}

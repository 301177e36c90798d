// One image: its photo, diagram and triplets. Whatever stands for the same object or relation
// has the same `data-key`, "o" or "r" and the row, which is how counterparts find each other.

const SIGNS = { hit: "✓", missed: "✗", extra: "+" };
const TAG_SIZE = 13;
const MAX_SCALE = 1.25;
const ruler = document.createElement("canvas").getContext("2d");
const view = { image: null, scene: null, objects: [], relations: [], matches: [], pinned: null };

function textWidth(text, size) {
  ruler.font = `${size}px Helvetica, Arial, sans-serif`;
  return ruler.measureText(text).width;
}

const objectText = (object) => `${object.number} ${object.caption}`;
const relationText = ({ mark, caption, score }) =>
  [SIGNS[mark], caption, scoreText(score)].filter(Boolean).join(" ");

const objectAttributes = (kind, row) => ({
  class: `${kind} ${view.scene.objects[row].missed ? "missed" : ""}`,
  style: `--own: ${view.scene.objects[row].colour}`,
  "data-key": `o${row}`,
});

function relationAttributes(kind, row) {
  const { mark, ends } = view.scene.relations[row];
  const style = `--own: ${view.scene.objects[ends[0]].colour}`;
  return { class: `${kind} ${mark}`, style, "data-key": `r${row}` };
}

function showScene(image, scene) {
  if (image !== view.image) view.pinned = null;
  const rowsOf = (kind, test) => [...scene[kind].keys()].filter((row) => test(scene[kind][row], row));
  const relations = rowsOf("relations", ({ score, chosen, mark }) =>
    !controls.hiddenMarks.has(mark) && passes(image, "relations", score, chosen));
  const ends = new Set(relations.flatMap((row) => scene.relations[row].ends));
  const objects = rowsOf("objects", ({ score, chosen }, row) =>
    ends.has(row) || passes(image, "objects", score, chosen));
  Object.assign(view, { image, scene, objects, relations });
  view.matches = matchingKeys();
  drawHeading();
  drawChips();
  drawPhoto();
  drawDiagram();
  highlight(null);
}

function matchingKeys() {
  if (!controls.query) return [];
  const { objects, relations } = view.scene;
  const triplet = ({ ends, label }) => [objects[ends[0]].label, label, objects[ends[1]].label];
  return [
    ...view.objects.filter((row) => controls.query.fits([objects[row].label])).map((row) => `o${row}`),
    ...view.relations.filter((row) => controls.query.fits(triplet(relations[row]))).map((row) => `r${row}`),
  ];
}

function drawHeading() {
  const { image, scene } = view;
  byId("name").textContent = byId("name").title = image.title;
  byId("recalled").textContent = !scene.recalled ? (data.marked ? "not in the truth" : "")
    : `${scene.recalled[0]} of ${counted(scene.recalled[1], "true triplet")} hit at K = ${data.k}`;
  const kinds = ["boxes.jpg", "graph.dot", ...(scene.layouts.length ? ["graph.svg", "graph.png"] : [])];
  byId("files").replaceChildren(...kinds.map((kind) =>
    html("a", { href: `${encodeURIComponent(image.name)}.${kind}`, target: "_blank", title: `${image.name}.${kind}` }, kind.slice(-3))));
  const hidden = scene.relations.filter(({ score, chosen }) => !passes(image, "relations", score, chosen));
  const hits = hidden.filter(({ mark }) => mark === "hit").length;
  byId("held-back").textContent = !hidden.length ? ""
    : `Lower the slider for ${counted(hidden.length, "more relation")}${hits ? `, with ${counted(hits, "hit")}` : ""}.`;
}

function drawChips() {
  const { objects, relations } = view.scene;
  const end = (row) => html("span", { class: "end", style: `--own: ${objects[row].colour}` }, objectText(objects[row]));
  const byScore = (a, b) => (relations[b].score ?? -Infinity) - (relations[a].score ?? -Infinity) || a - b;
  byId("triplets").replaceChildren(...view.relations.toSorted(byScore).map((row) => {
    const { ends, caption, score, mark, cause } = relations[row];
    return html("button", relationAttributes("chip", row),
      mark && html("b", { class: "sign", role: "img", "aria-label": mark, title: mark }, SIGNS[mark]),
      end(ends[0]), " ", html("b", {}, caption), " ", end(ends[1]), " ",
      html("small", {}, cause ?? scoreText(score)));
  }));
  byId("objects").replaceChildren(...view.objects.map((row) =>
    html("button", objectAttributes("chip", row), end(row), " ",
      html("small", {}, objects[row].missed ? "truth" : scoreText(objects[row].score)))));
}

// The photo is drawn in the screen's pixels, so that lines and tags have one size on any photo.
function drawPhoto() {
  const { image, scene } = view;
  const room = byId("photo").parentElement.getBoundingClientRect();
  const scale = Math.min(room.width / scene.size[0], room.height / scene.size[1]);
  const [width, height] = scene.size.map((side) => side * scale);
  const clamp = (value, most) => Math.max(0, Math.min(value, most));
  const boxes = scene.objects.map(({ box }) => {
    const [x1, y1, x2, y2] = box.map((value, at) => clamp(value * scale, at % 2 ? height : width));
    return { x: Math.min(x1, x2), y: Math.min(y1, y2), width: Math.abs(x2 - x1), height: Math.abs(y2 - y1) };
  });
  const smallestFirst = view.objects.toSorted((a, b) => area(boxes[a]) - area(boxes[b]));
  const shownBoxes = smallestFirst.map((row) => boxes[row]);
  const taken = [];
  const tags = smallestFirst.map((row) => {
    const box = boxes[row];
    const spots = [objectText(scene.objects[row]), `${scene.objects[row].number}`].flatMap((text) => {
      const size = { width: textWidth(text, TAG_SIZE) + 8, height: TAG_SIZE + 4 };
      return [box.y - size.height, box.y + box.height, box.y].map((y) =>
        ({ text, ...size, x: clamp(box.x - 1, width - size.width), y: clamp(y, height - size.height) }));
    });
    // Among crowded boxes the number alone must do.
    const cost = (spot, rank) => 0.15 * rank + 4 * hiddenShare(spot, taken) + hiddenShare(spot, shownBoxes);
    const costs = spots.map(cost);
    const { text, ...spot } = spots[costs.indexOf(Math.min(...costs))];
    taken.push(spot);
    return svg("g", objectAttributes("tag", row),
      svg("rect", { ...spot, rx: 2 }), svg("text", { x: spot.x + 4, y: spot.y + TAG_SIZE }, text));
  });
  const links = view.relations.map((row) => {
    const [from, to] = scene.relations[row].ends.map((end) =>
      [boxes[end].x + boxes[end].width / 2, boxes[end].y + boxes[end].height / 2]);
    const d = `M${from} L${to} ${arrowhead(from, to, 11)}`;
    return svg("g", relationAttributes("link", row), svg("path", { d, class: "casing" }), svg("path", { d }));
  });
  // The picture is kept while a slider moves, or it would flicker.
  const href = fileUrl(image.name, ".jpg");
  const kept = byId("photo").querySelector("image");
  const picture = !image.hasPhoto ? svg("rect", { class: "blank" })
    : kept?.getAttribute("href") === href ? kept : svg("image", { href, preserveAspectRatio: "none" });
  filled(byId("photo"), { width, height }, []).replaceChildren(
    filled(picture, { width, height }, []),
    ...smallestFirst.toReversed().map((row) => svg("rect", { ...objectAttributes("box", row), ...boxes[row] })),
    ...smallestFirst.toReversed().filter((row) => row in scene.masks).map((row) =>
      svg("path", { ...objectAttributes("mask", row), d: scene.masks[row], transform: `scale(${scale})` })),
    ...links, ...tags.reverse());
}

const area = (box) => box.width * box.height;

function hiddenShare(spot, boxes) {
  const shared = (box, start, side) =>
    Math.max(0, Math.min(spot[start] + spot[side], box[start] + box[side]) - Math.max(spot[start], box[start]));
  return boxes.reduce((sum, box) => sum + (shared(box, "x", "width") * shared(box, "y", "height")) / (area(box) || 1), 0);
}

function arrowhead([x1, y1], [x2, y2], length) {
  const angle = Math.atan2(y2 - y1, x2 - x1);
  const barb = (turn) => [x2 - length * Math.cos(angle + turn), y2 - length * Math.sin(angle + turn)];
  return `M${barb(0.38)} L${x2},${y2} L${barb(-0.38)} Z`;
}

function drawDiagram() {
  const { scene, objects, relations } = view;
  // Layouts grow from the default part to everything; the first that holds the most is clearest.
  const held = ({ nodes, edges }) =>
    objects.filter((row) => row in nodes).length + relations.filter((row) => row in edges).length;
  const layout = scene.layouts.reduce((best, own) => (held(own) > held(best) ? own : best),
    scene.layouts[0] ?? { nodes: {}, edges: {} });
  const edges = relations.filter((row) => row in layout.edges).map((row) => {
    const [x, y, tipX, tipY, ...curve] = layout.edges[row];
    const d = `M${curve.slice(0, 2)} C${curve.slice(2)}`;
    return svg("g", relationAttributes("edge", row),
      svg("path", { class: "reach", d }), svg("path", { class: "line", d }),
      svg("path", { class: "head", d: arrowhead(curve.slice(-2), [tipX, tipY], 10) }),
      svg("text", { x, y: y + 4 }, relationText(scene.relations[row])));
  });
  const nodes = objects.filter((row) => row in layout.nodes).map((row) => {
    const [x, y, width, height] = layout.nodes[row];
    const object = scene.objects[row];
    const text = objectText(object);
    const squeezed = textWidth(text, 14) > width - 6 ? { textLength: width - 6, lengthAdjust: "spacingAndGlyphs" } : {};
    const below = object.missed ? "truth" : scoreText(object.score);
    return svg("g", objectAttributes("node", row),
      svg("rect", { x: x - width / 2, y: y - height / 2, width, height, rx: 8 }),
      svg("text", { x, y: y + (below ? -1 : 5), ...squeezed }, text),
      below && svg("text", { x, y: y + 12, class: "score" }, below));
  });
  const diagram = byId("diagram");
  diagram.replaceChildren(...edges, ...nodes);
  const { x, y, width, height } = diagram.getBBox();
  const pad = 14;
  const [wide, high] = [width + 2 * pad, height + 2 * pad];
  const room = byId("graph").getBoundingClientRect();
  const fitting = Math.min((room.width - 2) / wide, (room.height - 2) / high, MAX_SCALE);
  const scale = byId("zoom").ariaPressed === "true" ? Math.max(1, fitting) : fitting;
  filled(diagram, { viewBox: [x - pad, y - pad, wide, high].join(" "), width: wide * scale, height: high * scale }, []);
  byId("zoom").hidden = fitting >= 1;
  byId("diagram-note").textContent =
    !scene.layouts.length ? "No diagram: Graphviz was missing, or failed."
    : !objects.length ? "No objects."
    : edges.length < relations.length ? `${edges.length} of ${relations.length} relations; all are listed below.` : "";
}

// With nothing pointed at, the pinned item or else the search's matches stand out.
function highlight(pointed) {
  const shown = (key) => view[key[0] === "o" ? "objects" : "relations"].includes(Number(key.slice(1)));
  const chosen = [pointed, view.pinned].find((key) => key && shown(key));
  const keys = chosen ? [chosen] : view.matches;
  const lit = new Set(keys);
  for (const row of view.relations) {
    const ends = view.scene.relations[row].ends.map((end) => `o${end}`);
    if (keys.includes(`r${row}`) || ends.includes(chosen)) [`r${row}`, ...ends].forEach((key) => lit.add(key));
  }
  byId("viewer").classList.toggle("focused", lit.size > 0);
  // A crowded diagram's own text is too small to read.
  const chip = chosen && byId("viewer").querySelector(`.chip[data-key="${chosen}"]`);
  byId("readout").replaceChildren(...(chip ? chip.cloneNode(true).childNodes : []));
  for (const element of byId("viewer").querySelectorAll("[data-key]")) {
    element.classList.toggle("lit", lit.has(element.dataset.key));
    element.classList.toggle("pointed", element.dataset.key === chosen);
    if (element.matches("button")) element.ariaPressed = element.dataset.key === view.pinned;
  }
}

function watchViewer() {
  const keyOf = (event) => event.target.closest("[data-key]")?.dataset.key ?? null;
  const on = (type, handler) => byId("viewer").addEventListener(type, handler);
  for (const type of ["pointerover", "focusin"]) on(type, (event) => highlight(keyOf(event)));
  for (const type of ["pointerleave", "focusout"]) on(type, () => highlight(null));
  on("click", (event) => {
    if (event.target.closest("#zoom")) return;
    view.pinned = keyOf(event) === view.pinned ? null : keyOf(event);
    highlight(keyOf(event));
    if (!event.target.closest("#diagram")) centreDiagram();
  });
  byId("zoom").addEventListener("click", () => {
    byId("zoom").ariaPressed = byId("zoom").ariaPressed !== "true";
    drawDiagram();
    highlight(null);
    centreDiagram();
  });
}

function centreDiagram() {
  const target = (byId("diagram").querySelector(".pointed") ?? byId("diagram")).getBoundingClientRect();
  const room = byId("scroller").getBoundingClientRect();
  byId("scroller").scrollBy(
    target.x - room.x + (target.width - room.width) / 2, target.y - room.y + (target.height - room.height) / 2);
}

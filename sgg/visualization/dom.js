// Elements are built node by node, never from markup, so that users' labels stay text.

const byId = (id) => document.getElementById(id);

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children.filter((child) => child || child === 0));
  return element;
}

const html = (tag, attributes = {}, ...children) =>
  filled(document.createElement(tag), attributes, children);

const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS(byId("photo").namespaceURI, tag), attributes, children);

const counted = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

function scoreText(score) {
  if (score === null) return "";
  return score > 0 && score < 0.01 ? score.toPrecision(1) : score.toFixed(2);
}

const fileUrl = (name, suffix) => `index_files/${encodeURIComponent(name)}${suffix}`;

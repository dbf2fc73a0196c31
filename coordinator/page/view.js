// Builds elements and spells numbers. Text only ever becomes text nodes, never markup.

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

/** Takes a tag with any classes, such as "td.number". Children that are false are left out. */
export function html(selector, attributes, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  if (classes.length > 0) element.className = classes.join(" ");
  return fill(element, attributes, children);
}

export function svg(tag, attributes, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/** Makes an element's children like `wanted` in place, which keeps focus, selection and scrolling. */
export function patch(parent, wanted) {
  wanted.forEach((node, index) => {
    const old = parent.childNodes[index];
    if (!old) return parent.append(node);
    if (old.nodeName !== node.nodeName) return old.replaceWith(node);
    if (old.nodeType === Node.TEXT_NODE) {
      if (old.data !== node.data) old.data = node.data;
      return;
    }
    for (const name of old.getAttributeNames()) {
      if (!node.hasAttribute(name)) old.removeAttribute(name);
    }
    for (const { name, value } of node.attributes) {
      if (old.getAttribute(name) !== value) old.setAttribute(name, value);
    }
    patch(old, [...node.childNodes]);
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild.remove();
}

// The report gives 64-bit numbers as text.

export function count(value, noun = "") {
  const digits = Number(value).toLocaleString("en-US");
  return noun ? `${digits} ${noun}${Number(value) === 1 ? "" : "s"}` : digits;
}

export function bytes(value) {
  const power = Math.min(Math.floor(Math.log2(Math.max(value, 1)) / 10), 4);
  const size = Number((value / 1024 ** power).toFixed(1));
  return `${size} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

/** Only all makes 100%, and only none makes 0%. */
export function percent(share) {
  const tenths = Math.floor(share * 1000 + 1e-9);
  return tenths === 0 && share > 0 ? "under 0.1%" : `${tenths / 10}%`;
}

export function duration(milliseconds) {
  const seconds = Math.max(milliseconds, 0) / 1000;
  if (seconds < 60) return `${seconds.toFixed(seconds < 10 ? 2 : 0)} s`;
  const minutes = Math.floor(seconds / 60);
  if (minutes < 60) return `${minutes} min ${Math.floor(seconds % 60)} s`;
  return `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

/** The share of a transform's rows that its cache answered; undefined if it has none. */
export function cacheRate({ cache_hits, cache_misses }) {
  const rows = Number(cache_hits) + Number(cache_misses);
  return rows > 0 ? cache_hits / rows : undefined;
}

export function bar(share, kind = "") {
  return html("progress", { class: kind, max: 1, value: share });
}

// Fetches the page again and changes only what differs, so that scrolling, focus and open sections stay as they are.

const main = document.querySelector("main");
const stale = document.getElementById("stale");
const refreshing = document.getElementById("refreshing");
// The first page's title says how things stand, and is read even while its tab is hidden.
const isGlancedAt = document.body.dataset.page === "overview";
const PATIENCE = 20_000;
let isBusy = false;

// These are the reader's, or a script's.
const isKept = (node, name) => name === "open" || (node.nodeName === "CANVAS" && ["width", "height"].includes(name));
const isAlike = (a, b) => a.nodeName === b.nodeName && a.id === b.id;

function update(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name) && !isKept(old, name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  const ids = new Set([...fresh.children].map((child) => child.id));
  [...old.children].filter((child) => child.id && !ids.has(child.id)).forEach((child) => child.remove());
  let next = old.firstChild;
  const dropUntil = (stop) => {
    while (next !== stop) {
      const dropped = next;
      next = next.nextSibling;
      dropped.remove();
    }
  };
  for (const child of [...fresh.childNodes]) {
    const namesake = child.id && [...old.children].find((each) => isAlike(each, child));
    if (namesake && next && next.compareDocumentPosition(namesake) & Node.DOCUMENT_POSITION_FOLLOWING) dropUntil(namesake);
    if (next && isAlike(next, child)) {
      update(next, child);
      next = next.nextSibling;
    } else {
      old.insertBefore(child, next);
    }
  }
  dropUntil(null);
}

// What comes or goes above the reader must not move what they are looking at. Browsers do not always see to that.
function keepingPlace(change) {
  const top = (element) => element.getBoundingClientRect().top;
  const candidates = scrollY ? [document.activeElement, ...main.querySelectorAll("[id]")] : [];
  const seen = candidates.map((element) => [element, top(element)]).filter(([, y]) => y > 0 && y < innerHeight);
  change();
  const [anchor, before] = seen.find(([element]) => element.isConnected) ?? [];
  if (anchor) scrollBy(0, top(anchor) - before);
}

function warn(text) {
  stale.textContent = `⚠ ${text} This is how things stood at ${main.querySelector("#as-of time").textContent}.`;
  stale.hidden = false;
}

// What the page says of the present is no longer known. The next answer puts it all back.
function doubt(text) {
  warn(text);
  main.classList.add("is-stale");
  for (const element of main.querySelectorAll("[data-stale]")) element.textContent = element.dataset.stale;
  document.title = "(?) Not known · forewarn";
}

async function refresh() {
  if (!refreshing.checked) {
    document.title = "Paused · forewarn";
    return warn("Updates are paused.");
  }
  if ((document.hidden && !isGlancedAt) || isBusy) return;
  isBusy = true;
  try {
    // Without the user and password that the address may hold, which fetch refuses.
    const response = await fetch(location.origin + location.pathname + location.search, {
      signal: AbortSignal.timeout(PATIENCE),
    });
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    const fresh = page.querySelector("main[data-refresh]");
    if (!fresh) return doubt(`The alerter answers with status ${response.status}.`);
    keepingPlace(() => update(main, fresh));
    document.title = page.title;
    stale.hidden = true;
    document.dispatchEvent(new Event("refreshed"));
  } catch {
    doubt("The alerter does not answer.");
  } finally {
    isBusy = false;
  }
}

refreshing.addEventListener("change", refresh);
document.addEventListener("visibilitychange", refresh);
setInterval(refresh, 1000 * main.dataset.refresh);

// Keeps each part that is marked `data-live` up to date. Without it, a page needs a reload.
const BUSY_MS = 1000, IDLE_MS = 5000, PATIENCE_MS = 20000;

// The keyboard keeps its place: on the same link or button, if the new part has it.
function replace(part, fresh) {
  const focused = part.contains(document.activeElement) && document.activeElement.outerHTML;
  part.replaceChildren(...fresh.childNodes);
  [...part.querySelectorAll("a, button")].find((control) => control.outerHTML === focused)?.focus({ preventScroll: true });
}

async function refresh() {
  const response = await fetch(location.href, { signal: AbortSignal.timeout(PATIENCE_MS) });
  if (!response.ok) throw new Error(response.statusText);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  for (const part of document.querySelectorAll("[data-live]")) {
    const fresh = page.getElementById(part.id);
    if (fresh.innerHTML !== part.innerHTML) replace(part, fresh);
  }
}

async function follow() {
  const warning = document.getElementById("stale");
  for (;;) {
    const pause = document.querySelector("[data-busy]") ? BUSY_MS : IDLE_MS;
    await new Promise((wake) => setTimeout(wake, pause));
    if (!document.hidden) warning.hidden = await refresh().then(() => true, () => false);
  }
}

if (document.querySelector("[data-live]")) follow();

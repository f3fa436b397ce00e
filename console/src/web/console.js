// Keeps a page current: asks the console whether anything has changed, and if so swaps in the parts marked `data-live`.

const PULSE_MS = 250;
const TIMEOUT_MS = 5000;

async function get(url) {
  const response = await fetch(url, { signal: AbortSignal.timeout(TIMEOUT_MS) });
  if (response.redirected) location.assign(response.url);
  if (!response.ok) throw new Error(response.statusText);
  return response.text();
}

function isBeingFilledIn(part) {
  return [...part.querySelectorAll("input")].some((input) => input.matches(":focus") || input.value !== input.defaultValue);
}

// Whoever uses the keyboard keeps their place.
function replace(part, fresh) {
  const focused = part.contains(document.activeElement) ? document.activeElement : null;
  part.replaceChildren(...fresh.childNodes);
  const isSame = (control) => control.href === focused.href && control.textContent === focused.textContent;
  if (focused) [...part.querySelectorAll("a, button")].find(isSame)?.focus({ preventScroll: true });
}

async function refresh() {
  if ((await get("/pulse")) === document.body.dataset.pulse) return;
  const page = new DOMParser().parseFromString(await get(document.body.dataset.source || location.href), "text/html");
  for (const part of document.querySelectorAll("[data-live]")) {
    const fresh = page.getElementById(part.id);
    if (fresh && fresh.innerHTML !== part.innerHTML && !isBeingFilledIn(part)) replace(part, fresh);
  }
  document.body.dataset.pulse = page.body.dataset.pulse;
  if (!document.body.dataset.source) document.title = page.title;
}

while (true) {
  const isReachable = await refresh().then(() => true, () => false);
  document.getElementById("unreachable").hidden = isReachable;
  await new Promise((resolve) => setTimeout(resolve, PULSE_MS));
}

// Shows the page that the address names. viewer.js or report.js supplies `fetchPage`, `imageAddress` and `finish`.
const main = document.querySelector("main");
const STEP = /[?&]step=(\d+)$/;
let shownRoute = null;

const routeOf = (address) => address.replace(/^#/, "").replace(STEP, "") || "/";
const queryOf = (route) => new URLSearchParams(route.split("?")[1]);

function mount(page, route) {
  for (const image of page.querySelectorAll("img[data-image]")) {
    const address = imageAddress(image.dataset.image);
    if (address) image.src = address;
    else image.alt = "This image is left out of the report.";
  }
  for (const field of page.querySelectorAll("form [name]")) {
    const value = queryOf(route).get(field.name) ?? "";
    if (field.options && ![...field.options].some((option) => option.value === value)) field.add(new Option(value));
    field.value = value;
  }
  for (const name of page.querySelectorAll("td .id")) name.title = name.textContent; // it may be cut short
  prepareSteps(page);
  finish(page, route);
  main.replaceChildren(page);
  document.title = `${page.dataset.title} · ${document.body.dataset.run} · envharness`;
  markSection();
}

function markSection() {
  for (const link of document.querySelectorAll(".top nav a")) {
    link.ariaCurrent = link.hash === `#${main.firstElementChild?.dataset.section}` ? "page" : null;
  }
}

async function navigate() {
  const route = routeOf(location.hash);
  if (route !== shownRoute) {
    main.ariaBusy = "true";
    const page = await fetchPage(route);
    if (route !== routeOf(location.hash)) return;
    const field = document.activeElement.form && document.activeElement.name;
    mount(page, route);
    scrollTo(0, history.state?.scroll ?? 0);
    if (field) page.querySelector("form")?.elements[field]?.focus();
    else if (shownRoute !== null) main.focus({ preventScroll: true });
    shownRoute = route;
  }
  main.ariaBusy = null;
  showStep(Number(location.hash.match(STEP)?.[1] ?? 0), STEP.test(location.hash));
}

function applyFilters(event) {
  event.preventDefault();
  const query = new URLSearchParams([...new FormData(event.target.closest("form"))].filter(([, value]) => value));
  location.hash = `/episodes${query.size ? "?" : ""}${query}`;
}

function start() {
  document.documentElement.classList.add("scripted");
  history.scrollRestoration = "manual"; // the browser would restore it before the page is there
  addEventListener("hashchange", navigate);
  main.addEventListener("submit", applyFilters);
  main.addEventListener("change", (event) => event.target.matches("select") && applyFilters(event));
  addEventListener("click", (event) => {
    if (event.target.closest("a")) history.replaceState({ scroll: scrollY }, "");
    const button = event.target.closest("[data-do]");
    if (button) commands[button.dataset.do](button);
  });
  return navigate();
}

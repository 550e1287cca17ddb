// Pages come from the file itself. Its main ones are plain HTML, for a reader that runs no script.
const pages = new Map([
  ...[...main.children].map((holder) => [holder.id, holder]),
  ...[...document.querySelectorAll("template[data-route]")].map((holder) => [holder.dataset.route, holder.content]),
]);
const stored = (route) => pages.get(route.startsWith("/episodes?") ? "/episodes" : route);

function fetchPage(route) {
  return document.importNode((stored(route) ?? document.getElementById("absent").content).firstElementChild, true);
}

function imageAddress(name) {
  return document.querySelector(`template[data-picture="${name}"]`)?.dataset.address;
}

function finish(page, route) {
  for (const link of page.querySelectorAll("a[href^='#/']")) {
    if (!stored(routeOf(link.getAttribute("href")))) {
      link.classList.add("absent");
      link.title = "Left out of this file. `envharness view` shows it.";
    }
  }
  if (page.querySelector("form")) filterEpisodes(page, queryOf(route));
}

function filterEpisodes(page, query) {
  const holds = (row, text) => {
    const episode = stored(row.querySelector("a").getAttribute("href").slice(1));
    const parts = episode.querySelectorAll(".crumbs, h1, .lead, .said, .action, pre");
    return [...parts].some((part) => part.textContent.toLowerCase().includes(text.trim().toLowerCase()));
  };
  const rows = [...page.querySelectorAll("tbody tr")];
  for (const row of rows) {
    row.hidden = ![...query].every(([name, value]) => (name === "text" ? holds(row, value) : row.dataset[name] === value));
  }
  const count = rows.filter((row) => !row.hidden).length;
  page.querySelector("h3").textContent = `${count.toLocaleString("en")} episode${count === 1 ? "" : "s"}`;
  page.querySelector(".empty").hidden = count > 0;
}

start();

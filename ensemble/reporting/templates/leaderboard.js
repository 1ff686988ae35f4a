// Sorts each leaderboard, and keeps its headings and the keyboard's focus in view.

function sortBy(heading, table) {
  const direction = heading.ariaSort === "ascending" ? -1 : 1;
  const key = (row) => row.cells[heading.cellIndex].dataset.value;
  const compare = heading.classList.contains("text")
    ? (a, b) => a.localeCompare(b, undefined, { numeric: true })
    : (a, b) => a - b;
  const body = table.tBodies[0];
  const rows = [...body.rows];
  body.append(...rows.filter(key).sort((a, b) => direction * compare(key(a), key(b))));
  body.append(...rows.filter((row) => !key(row))); // empty cells stay last
  for (const other of heading.parentElement.cells) other.ariaSort = null;
  heading.ariaSort = direction > 0 ? "ascending" : "descending";
}

// A table can scroll sideways in its box, so its headings stick to the box and not to the window.
// This moves them down by as much of the box as has left the window.
function keepHeadingsInView(box) {
  const hidden = Math.max(0, -box.getBoundingClientRect().top);
  box.style.setProperty("--hidden", `${hidden}px`);
}

function showFirstRow(box) {
  box.scrollTop = 0;
  if (box.getBoundingClientRect().top < 0) box.scrollIntoView();
  keepHeadingsInView(box);
}

// The column of names stays at the left edge, and the browser takes a heading beneath it to be in view.
function showFocused(heading, box) {
  const names = heading.parentElement.querySelector(".text");
  const place = heading.getBoundingClientRect();
  const edges = box.getBoundingClientRect();
  const left = edges.left + (heading.cellIndex > names.cellIndex ? names.offsetWidth : 0);
  if (place.left < left) box.scrollLeft -= left - place.left;
  else if (place.right > edges.right) box.scrollLeft += place.right - edges.right;
}

for (const table of document.querySelectorAll("table.leaderboard")) {
  const box = table.parentElement;
  for (const kind of ["scroll", "resize", "change"]) addEventListener(kind, () => keepHeadingsInView(box));
  for (const heading of table.tHead.rows[0].cells) {
    const button = heading.querySelector("button");
    button.addEventListener("click", () => {
      sortBy(heading, table);
      showFirstRow(box);
    });
    button.addEventListener("focus", () => {
      if (button.matches(":focus-visible")) showFocused(heading, box); // not under a finger or the mouse
    });
  }
}

// A click on a heading sorts the table by it, and another reverses the order. Empty cells stay last.
for (const table of document.querySelectorAll("table.sortable")) {
  const headings = [...table.tHead.rows[0].cells];
  const body = table.tBodies[0];
  for (const heading of headings) {
    heading.querySelector("button").addEventListener("click", () => {
      const direction = heading.ariaSort === "ascending" ? -1 : 1;
      const key = (row) => row.cells[heading.cellIndex].dataset.value;
      const compare = heading.classList.contains("text")
        ? (a, b) => a.localeCompare(b, undefined, { numeric: true })
        : (a, b) => a - b;
      const rows = [...body.rows];
      body.append(...rows.filter(key).sort((a, b) => direction * compare(key(a), key(b))));
      body.append(...rows.filter((row) => !key(row)));
      for (const other of headings) other.ariaSort = null;
      heading.ariaSort = direction > 0 ? "ascending" : "descending";
    });
  }
}

// The evaluation: metrics, why triplets were missed, and recall by predicate.

const percent = (value) => value.toFixed(2);

const bar = (value, kind = "") =>
  html("td", { class: "track" }, html("div", {}, html("div", { class: `fill ${kind}`, style: `width: ${value}%` })));

function table(caption, heads, rows) {
  return html("table", {}, html("caption", {}, caption),
    html("thead", {}, html("tr", {}, ...heads.map((head) => html("th", { scope: "col" }, head)))),
    html("tbody", {}, ...rows.map(([name, ...cells]) => html("tr", {}, html("th", { scope: "row" }, name), ...cells))));
}

function metricTable({ metrics, intervals }) {
  const names = Object.keys(metrics);
  const ks = [...new Set(names.flatMap((name) => name.match(/@.*/) ?? []))];
  const columns = ks.length ? ks : ["value"];
  const cell = (name) =>
    html("td", {}, percent(metrics[name]), html("small", {}, intervals[name]?.map((end) => end.toFixed(1)).join("–")));
  const rows = [...new Set(names.map((name) => name.split("@")[0]))].map((family) =>
    [family, ...columns.map((k) => cell(family in metrics ? family : family + k))]);
  const caption = Object.keys(intervals).length ? "Metrics, with 95% intervals" : "Metrics";
  return table(caption, ["metric", ...columns], rows);
}

function missTable(counts) {
  const total = Object.values(counts).reduce((sum, count) => sum + count);
  const rows = Object.entries(counts).map(([cause, count]) => {
    const share = (100 * count) / total;
    return [cause, html("td", {}, count), bar(share, cause === "hit" ? "" : "missed"), html("td", {}, percent(share))];
  });
  return table(`True triplets at K = ${data.k}`, ["outcome", "count", "", "share"], rows);
}

function predicateTable(predicates, recall, search) {
  const rows = predicates.map(([name, row]) => {
    const button = html("button", { class: "plain", title: "Find its images" }, name);
    button.addEventListener("click", () => search(`*, ${name}, *`));
    return [button, html("td", {}, row.count), bar(row[recall]), html("td", {}, percent(row[recall]))];
  });
  return filled(table("Recall by predicate", ["predicate", "count", "", recall], rows), { id: "predicates" }, []);
}

function showReports(search) {
  if (!data.reports.length) return;
  const recall = `R@${data.k}`;
  const buttons = data.reports.map((report) => {
    const button = html("button", {}, report.name);
    button.addEventListener("click", () => {
      for (const other of buttons) other.ariaPressed = other === button;
      byId("report").replaceChildren(
        ...[report.heading, ...report.notes].map((line) => html("p", {}, line)),
        html("div", { class: "tables" },
          html("div", {}, metricTable(report)),
          recall in report.misses && html("div", {},
            missTable(report.misses[recall]), predicateTable(report.predicates, recall, search))));
    });
    return button;
  });
  byId("tasks").append(...buttons);
  buttons[0].click();
  const { metrics } = data.reports[0];
  byId("headline").append(...[recall, `m${recall}`, "AP", "AP50"].filter((name) => name in metrics)
    .map((name) => html("span", {}, `${name} `, html("b", {}, percent(metrics[name])))));
  byId("headline").addEventListener("click", () => byId("evaluation").scrollIntoView());
  byId("headline").hidden = byId("evaluation").hidden = false;
}

// Prometheus's answers, in the data frames that Grafana's data source hands to a panel. It is not in @grafana/data.
const { createDataFrame } = require("@grafana/data");

const number = (text) => Number(text.replace("Inf", "Infinity"));
const points = (series) => series.values ?? [series.value];
const times = (samples) => ({ name: "Time", type: "time", values: samples.map(([seconds]) => 1000 * seconds) });
const values = (name, samples) => ({ name, type: "number", values: samples.map(([, text]) => number(text)) });

/** A frame for each series. Without a format, the legend is the series as Prometheus writes it, or else the query. */
function asSeries(target, answer) {
  return answer.map((series) => {
    const { __name__: metric = "", ...labels } = series.metric;
    const pairs = Object.entries(labels).map(([label, value]) => `${label}="${value}"`);
    const legend = target.legendFormat
      ? target.legendFormat.replace(/{{\s*(.+?)\s*}}/g, (_, label) => series.metric[label] ?? "")
      : metric + (pairs.length ? `{${pairs.join(", ")}}` : "") || target.expr;
    const config = legend ? { displayNameFromDS: legend } : {};
    const field = { ...values(metric || "Value", points(series)), labels: series.metric, config };
    return { refId: target.refId, fields: [times(points(series)), field] };
  });
}

/** One frame, with a row for each sample and a column for each label that any series has. */
function asTable(target, answer, valueName) {
  const samples = answer.flatMap(points);
  const labels = [...new Set(answer.flatMap((series) => Object.keys(series.metric).sort()))].map((name) => ({
    name,
    type: "string",
    values: answer.flatMap((series) => points(series).map(() => series.metric[name] ?? "")),
  }));
  return { refId: target.refId, fields: [times(samples), ...labels, values(valueName, samples)] };
}

/** `answers` has each query's series, by its refId. A query that found nothing still gives a frame. */
exports.framesOf = (targets, answers) => {
  const severalTables = targets.filter((target) => target.format === "table").length > 1;
  const frames = targets.flatMap((target) => {
    const answer = answers[target.refId] ?? [];
    if (target.format === "table" && severalTables) return asTable(target, answer, `Value #${target.refId}`);
    if (!answer.length) return { refId: target.refId, fields: [] };
    return target.format === "table" ? asTable(target, answer, "Value") : asSeries(target, answer);
  });
  return frames.map(createDataFrame);
};

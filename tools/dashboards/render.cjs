// Pass panels through Grafana's own transformations, overrides and units, and say what a reader would be left with.
// It reads a JSON list of {panel, variables, answers}, and writes one of {rows, links, colours, faults, absent}.
// `absent` has the columns that a panel names and these answers lack. Grafana passes over those without a word.
const { readFileSync } = require("node:fs");
const grafana = require("@grafana/data");
const { framesOf } = require("./frames.cjs");

/** By transformation, the columns that its options name. */
const COLUMNS_NAMED = {
  merge: () => [],
  organize: (options) => Object.values(options).flatMap(Object.keys),
  sortBy: (options) => options.sort.map((by) => by.field),
};
const PROPERTIES = "displayName unit min max decimals noValue links mappings thresholds color".split(" ");
const RAW = /^(Time|Value( #\w+)?)$|__name__|\b(hpc|forewarn)_\w+|[{}]|^\s|\s$/;

// Grafana's application fills these registries, and a browser has these globals.
globalThis.window = {};
globalThis.navigator ??= { languages: ["en"] };
const transformers = new Map(Object.values(grafana.standardTransformers).map((each) => [each.id, each]));
grafana.standardTransformersRegistry.setInit(() =>
  [...transformers].map(([id, transformer]) => ({ id, transformation: async () => transformer })),
);
grafana.standardFieldConfigEditorRegistry.setInit(() =>
  PROPERTIES.map((id) => ({ id, path: id, process: grafana.identityOverrideProcessor, shouldApply: () => true })),
);
const context = { theme: grafana.createTheme(), timeZone: "utc" };

const columnsOf = (frames) =>
  frames.flatMap((frame) =>
    frame.fields.map((field) => ({ field, frame, title: grafana.getFieldDisplayName(field, frame, frames) })),
  );
const text = grafana.formattedValueToString;
const cell = (field, row) => text(field.display(field.values[row]));
const hasRepeats = (items) => new Set(items).size < items.length;

class Rendering {
  rows = [];
  links = [];
  colours = [];
  faults = [];
  absent = [];

  constructor(panel, variables) {
    Object.assign(this, { panel, variables });
  }

  async render(answers) {
    const { type, targets, transformations = [], fieldConfig } = this.panel;
    let frames = framesOf(targets, answers);
    for (const step of transformations) frames = await this.transform(step, frames);
    this.checkFieldConfig(frames);
    // JSON cannot hold the lowest threshold, so Grafana puts it back.
    if (fieldConfig.defaults.thresholds) fieldConfig.defaults.thresholds.steps[0].value = -Infinity;
    frames = grafana.applyFieldOverrides({ ...context, data: frames, fieldConfig, replaceVariables: this.replace });
    const show = { stat: this.showStat, table: this.showTable, timeseries: this.showGraph }[type];
    if (show) show.call(this, frames);
    else this.faults.push(`render.cjs cannot show a panel of type ${type}`);
    for (const { field, frame } of columnsOf(frames)) {
      for (let row = 0; row < frame.length; row++) {
        if (cell(field, row)) this.links.push(...field.getLinks({ valueRowIndex: row }).map((link) => link.href));
      }
    }
    const { rows, links, colours, faults, absent } = this;
    return { rows, links, colours, faults: [...new Set(faults)], absent: [...new Set(absent)] };
  }

  need(names, frames, where) {
    const titles = columnsOf(frames).map((column) => column.title);
    this.absent.push(...names.filter((name) => !titles.includes(name)).map((name) => `${name}, in ${where}`));
  }

  async transform(step, frames) {
    if (!transformers.has(step.id)) this.faults.push(`unknown transformation ${step.id}`);
    else if (!COLUMNS_NAMED[step.id]) this.faults.push(`add ${step.id} to COLUMNS_NAMED in render.cjs`);
    else this.need(COLUMNS_NAMED[step.id](step.options), frames, step.id);
    return new Promise((next, error) => grafana.transformDataFrame([step], frames).subscribe({ next, error }));
  }

  checkFieldConfig(frames) {
    const { defaults, overrides = [] } = this.panel.fieldConfig;
    const properties = overrides.flatMap((override) => override.properties);
    for (const { id } of properties) {
      if (!PROPERTIES.includes(id) && !id.startsWith("custom.")) this.faults.push(`unknown property ${id}`);
    }
    for (const unit of [defaults.unit, ...properties.filter(({ id }) => id === "unit").map(({ value }) => value)]) {
      // Grafana writes a unit that it does not know after the number.
      const isEchoed = unit && grafana.getValueFormat(unit)(1).suffix === ` ${unit}`;
      if (isEchoed && !grafana.getValueFormatterIndex()[unit]) this.faults.push(`unknown unit ${unit}`);
    }
    for (const { matcher } of overrides) {
      const matches = grafana.fieldMatchers.getIfExists(matcher.id)?.get(matcher.options);
      if (!matches) this.faults.push(`unknown matcher ${matcher.id}`);
      else if (!columnsOf(frames).some(({ field, frame }) => matches(field, frame, frames))) {
        this.absent.push(`${matcher.options}, in an override`);
      }
    }
  }

  /** Fill in a link, as far as the dashboards need. Grafana's own service for this is not in the library. */
  replace = (template, scope) =>
    template.replace(/\$\{([^}:]+)(?::(\w+))?\}/g, (whole, name, format) => {
      const { frame, field, rowIndex } = scope.__dataContext.value;
      const column = name.match(/^__data\.fields(?:\.|\[["']?)([^"'\]]+)/)?.[1];
      let value = { "__value.raw": field.values[rowIndex], ...this.variables }[name];
      if (name === "__url_time_range") return "from=now-6h&to=now";
      if (column) {
        value = grafana.getFieldDisplayValuesProxy({ frame, rowIndex })[column]?.text;
        if (value === undefined) this.absent.push(`${column}, in a link`);
      } else if (value === undefined) this.faults.push(`unknown variable ${whole}`);
      return (format === "queryparam" ? `var-${name}=` : "") + encodeURIComponent(value);
    });

  checkTitles(titles) {
    this.faults.push(...titles.filter((title) => RAW.test(title)).map((title) => `raw name ${title}`));
    if (hasRepeats(titles)) this.faults.push("two things have one name");
  }

  showStat(data) {
    const { fieldConfig, options } = this.panel;
    const { reduceOptions, textMode } = options;
    if (reduceOptions.fields) {
      const named = grafana.stringToJsRegex(reduceOptions.fields);
      const isThere = columnsOf(data).some(({ title }) => named.test(title));
      if (!isThere) this.absent.push(`${reduceOptions.fields}, in a figure`);
    }
    const settings = { ...context, data, fieldConfig, reduceOptions, replaceVariables: this.replace };
    const figures = grafana.getFieldDisplayValues(settings).map((figure) => figure.display);
    const showsNames = textMode === "auto" ? figures.length > 1 : textMode.includes("name");
    if (showsNames) this.checkTitles(figures.flatMap((figure) => figure.title ?? []));
    this.rows = figures.map((figure) => [textMode === "name" ? (figure.title ?? "") : text(figure)]);
    this.colours = figures.map((figure) => figure.color);
    if (this.rows.some(([shown]) => !shown)) this.faults.push("a blank figure");
  }

  showGraph(frames) {
    const lines = columnsOf(frames).filter(({ field }) => field.type === "number");
    this.checkTitles(lines.map((line) => line.title));
    this.rows = lines.map(({ field, title }) => [title, cell(field, field.values.findLastIndex(Number.isFinite))]);
  }

  /** The first row has the titles. A table without rows shows only its words for that. */
  showTable(frames) {
    const sortBy = this.panel.options.sortBy ?? [];
    this.need(sortBy.map((by) => by.displayName), frames, "the sort");
    if (!frames.some((frame) => frame.length)) return;
    if (frames.length > 1) this.faults.push("queries that are not joined");
    let frame = frames[0];
    const titles = columnsOf([frame]).map((column) => column.title);
    for (const by of [...sortBy].reverse()) {
      frame = grafana.sortDataFrame(frame, titles.indexOf(by.displayName), by.desc);
    }
    this.checkTitles(titles);
    frame.fields.forEach(({ config, type }, n) => {
      if (!config.displayName) this.faults.push(`raw name ${titles[n]}`);
      if (type === "number" && !config.unit) this.faults.push(`no unit for ${titles[n]}`);
    });
    const places = [...Array(frame.length).keys()];
    const ofType = (type) => frame.fields.filter((field) => field.type === type);
    if (hasRepeats(places.map((row) => JSON.stringify(ofType("string").map((field) => field.values[row]))))) {
      this.faults.push("rows that cannot be told apart");
    }
    const filled = ofType("number").map((field) => places.filter((row) => field.values[row] != null));
    if (filled.some((rows) => rows.length && filled[0].length && !rows.some((row) => filled[0].includes(row)))) {
      this.faults.push("queries that are not joined");
    }
    this.rows = [titles, ...places.map((row) => frame.fields.map((field) => cell(field, row)))];
  }
}

const cases = JSON.parse(readFileSync(0, "utf8"));
Promise.all(cases.map(({ panel, variables, answers }) => new Rendering(panel, variables).render(answers))).then((all) =>
  console.log(JSON.stringify(all)),
);

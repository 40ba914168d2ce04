// The view. tests/app/drawing/test_browser_types.py compares it with app/session/view.py, which explains it.

interface View extends AddedFields {
  model: string;
  step: string;
  rewrite: number;
  node: string;
  opened: string[];
  closed: string[];
  inside: string;
  focus: number;
  tab: string;
  colour: string;
  theme: string;
  query: string;
  choices: Record<string, string | undefined>;
  since: string;
  split: boolean;
  client: string;
  server: string;
}

/** Fields that a script adds with `addField`, and that Python reads with `View.get`. */
interface AddedFields {
  source: string;
  options: string;
  version: string;
  lesson: string;
  paragraph: number;
}

/** Besides fields, a change may name a group to open or to close. */
type ViewChanges = Partial<View> & { open?: string; close?: string };

type FieldValue = string | number | boolean | string[];

/** What a change does to the browser's history. "auto" makes a new entry if the user has gone elsewhere. */
type HistoryEntry = "new" | "same" | "auto";

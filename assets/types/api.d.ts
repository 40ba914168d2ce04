// What the server answers (app/server/).

interface Routes {
  status: Status;
  restore: Status;
  cancel: Status;
  recompile: Status;
  sample: Status;
  values: Status;
  "option-file": Status;
  swap: Status;
  upload: Status & { unused: number[]; order: string };
  dash: DashWiring & { html: string };
  caption: { caption: object };
  scene: CaptionedScene | Waiting;
  beside: SceneBeside | Waiting;
  export: Blob | Waiting;
  "playback/no-ops": { steps: string[] };
  "editor/text": EditorText;
  "editor/compile": { mistake: LineMark } | { status: Status; version: string; note: string };
  "editor/save": Blob;
  start: { lessons: LessonEntry[]; samples: { name: string; summary: string }[] };
  "lesson/text": Lesson;
  "lesson/go": LessonMove | Waiting;
  "lesson/solve": LessonMove | Waiting;
  "lesson/check": { passed: boolean; html: string };
  watch: { isWatching: boolean; status?: Status; broken?: string; lessonStamp?: string | null };
  layout: TensorLayouts;
  "node-shape": { shape: string | null };
  "timeline/trace": Blob;
  "timeline/summary": Blob;
  "timeline/measured": { key: string };
  "timeline/fusions": { key: string };
  "triage/file": Blob;
}

type JobTab = "advisor" | "compare" | "memory" | "precision" | "timeline" | "triage";
type JobRoute = `${JobTab}/${string}`;
type Route = keyof Routes | JobRoute;
type AnswerTo<R extends Route> = R extends keyof Routes ? Routes[R] : JobStatus;

/** Any route may answer with this instead. */
interface Failure {
  error: string;
  expired?: boolean;
  restarted?: boolean;
  /** The inputs or outputs that uploaded values may be for. */
  ports?: string[];
  /** The places of the dropped files that hold outputs. */
  outputs?: number[];
}

/** The step has not been compiled yet. */
interface Waiting {
  waiting: true;
}

interface Status {
  model: string;
  name: string;
  steps: string[];
  /** How many each finished step has. */
  rewrites: number[];
  hasErrors: boolean;
  hasProfile: boolean;
  compiling: boolean;
  /** Another compiler names its steps as it goes. */
  mayGrow: boolean;
  progress: [number, string] | null;
  permalink: Permalink;
}

interface Permalink {
  source: string;
  options: string;
  version: string;
}

/** It comes inside the page. */
interface PageStart {
  status: Status;
  server: string;
}

interface DashWiring {
  panels: PanelEntry[];
  tabs: Record<string, Follows>;
  tabPanel: string;
  viewStore: string;
}

interface PanelEntry {
  name: string;
  store: string;
  follows: Follows;
  urgent: boolean;
}

interface Follows {
  fields: string[];
  choices: string[];
}

interface JobStatus {
  running: boolean;
  stamp: string;
  jobs: Record<string, { share: number; doing: string }>;
  files?: Record<string, string>;
  measured?: string;
}

interface EditorText {
  version: string;
  /** Null if the tab has this version. */
  text: string | null;
  isEdited: boolean;
  /** By node name. */
  lines: Record<string, number>;
  marks: LineMark[];
}

interface LineMark {
  line: number | null;
  severity: string;
  message: string;
}

interface LessonEntry {
  name: string;
  kind: "lesson" | "bug";
  /** Among the built-in ones of its kind; null for a teacher's own. */
  number: number | null;
  title: string;
  summary: string;
}

interface Lesson extends LessonEntry {
  paragraphs: Paragraph[];
  next: LessonEntry | null;
  stamp: string;
}

interface Paragraph {
  kind: "plain" | "hint" | "cause";
  html: string;
  exercise: { hasAnswer: boolean; choices: string[] } | null;
}

interface LessonMove {
  status: Status;
  view: ViewChanges;
  isSameGraph: boolean;
  answer?: string;
}

interface TensorLayouts {
  shape: number[];
  element: number[];
  isSmall: boolean;
  formats: (FormatLayout | { name: string; refused: string })[];
}

interface FormatLayout {
  name: string;
  axes: string;
  storedShape: string;
  index: number[];
  address: number;
  byte: number;
  stored: number;
  padding: number;
  span: number;
  spans: number;
  walk: number[];
  addresses: number[] | null;
}

// What the user can do next, about a file or an empty cluster.

import { command } from "./commands.js";
import { h } from "./dom.js";

const say = (sentence) => h("p", { class: "advice" }, sentence);

const onCluster = (sentence, subcommand, path) => command(sentence, subcommand, { coordinators: location.origin }, path);

// obstacle is what holds up every file, if anything does. While there is one, a sender is not to blame.
export function obstacle(status) {
  if (!status.leader || !status.workers.length) return status.problems[0];
  const worker = status.workers.find((w) => w.problems?.length);
  return worker && `worker ${worker.id}: ${worker.problems[0]}`;
}

function signing(status) {
  return status.pipeline?.signatures === "required" ? " This pipeline takes only signed files, so add --sign-key with a trusted sender's key." : "";
}

function resend(sentence, file, status) {
  const slash = file.path.lastIndexOf("/");
  return command(`${sentence} Run this where the file is, with the sender's own settings, such as --brokers.${signing(status)}`, "send --wait",
    { topic: status.pipeline?.topics[0], prefix: file.path.slice(0, Math.max(0, slash)) }, `./${file.path.slice(slash + 1)}`);
}

function afterFailure(file, status) {
  if (file.cancelled) return resend("It was cancelled, so nothing is wrong unless you still want the file. If you do, send it again.", file, status);
  if (file.chunks.missing.length || file.chunks.total === null) {
    return resend("Some of its chunks never arrived intact. Fix the cause, and send the file again.", file, status);
  }
  return [
    onCluster("All its chunks arrived. Fix the cause, and replay it:", "replay", file.path),
    resend("If the replay is refused or fails, send the file again.", file, status),
  ];
}

export function nextStep(file, status) {
  if (file.state === "failed") return afterFailure(file, status);
  if (file.state !== "receiving" && file.state !== "merging") return null;
  if (!status.leader) return say("Bring back a majority of the coordinators. The file then goes on by itself.");

  const cancel = onCluster("To give it up, and free what it has staged:", "cancel", file.path);
  const marker = status.held_markers?.find((m) => m.path === file.path);
  if (marker) {
    const wait = marker.failed ? "Send what is missing, and then this marker again." : "This marker follows once the rest of its directory is published.";
    return onCluster(`${wait} To publish it now all the same:`, "replay", file.path);
  }
  if (obstacle(status)) {
    return [command("Fix that problem, and the file goes on by itself. To find the cause, run this with a worker's settings:", "doctor", {}), cancel];
  }
  if (file.state === "receiving") return [resend("If its sender has stopped, start it again, or send the file afresh.", file, status), cancel];
  return file.reason ? [onCluster("It is retried with backoff. Once the cause is fixed, this retries it at once:", "replay", file.path), cancel] : null;
}

export function firstFile(status) {
  return [
    h("h2", {}, "Send a first file"),
    status.workers.length || status.answered_by === "receiver" ? null : command("Start a worker, with your brokers and your bucket:", "worker",
      { brokers: "HOST:9092", dest: "s3://BUCKET", coordinators: location.origin }),
    command(`No file has come yet. Send one, with your brokers and your file, and it appears below.${signing(status)}`, "send --wait",
      { brokers: "HOST:9092", topic: status.pipeline?.topics[0] }, "FILE"),
  ];
}

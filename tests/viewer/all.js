// All browser tests in one process, so that they share one Chromium.

import { after } from "node:test";
import { closeBrowser } from "./sandbox.js";
import "./access.js";
import "./markup.js";
import "./reading.js";
import "./sizes.js";
import "./steering.js";

after(closeBrowser);

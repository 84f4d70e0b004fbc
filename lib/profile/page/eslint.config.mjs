// The rules of the collector's page, for scripts that are not modules.
import web from "../../../tools/web/eslint.config.js";

export default [...web, { files: ["*.js"], languageOptions: { sourceType: "script" } }];

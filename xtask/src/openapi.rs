//! Holds what the mock GitHub received and answered to GitHub's published description of its API.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use boon::{Compiler, Draft, SchemaIndex, Schemas};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::files_below;

/// Parameters that may hold slashes.
const GREEDY: [&str; 2] = ["{path}", "{ref}"];

#[derive(Deserialize)]
struct Exchange {
    method: String,
    url: String,
    body: Value,
    status: u16,
    reply: Value,
}

/// Checks every exchange that the tests recorded in `log`.
pub fn check(description: &Path, log: &Path) -> Result<()> {
    let mut api = Api::new(serde_json::from_slice(&std::fs::read(description)?)?)?;
    let (files, mut operations) = (files_below(log)?, BTreeSet::new());
    for file in &files {
        let mut exchange: Exchange = serde_json::from_slice(&std::fs::read(file)?)?;
        // The mock gives a deleted fork a null `head.repo`, as GitHub is reported to; the description leaves that out.
        if let Some(Value::Object(head)) = exchange.reply.get_mut("head") {
            head.retain(|key, value| key != "repo" || !value.is_null());
        }
        operations.insert(
            api.check(&exchange)
                .with_context(|| format!("{} {}", exchange.method, exchange.url))?,
        );
    }
    ensure!(
        !files.is_empty(),
        "no request was recorded in {}",
        log.display()
    );
    println!(
        "{} requests, of {} operations, are as GitHub describes them.",
        files.len(),
        operations.len()
    );
    Ok(())
}

struct Api {
    description: Value,
    compiler: Compiler,
    schemas: Schemas,
    compiled: HashMap<String, SchemaIndex>,
}

impl Api {
    fn new(description: Value) -> Result<Self> {
        let mut compiler = Compiler::new();
        compiler.set_default_draft(Draft::V4);
        // The mock's replies leave out the fields that perf-gate does not read.
        for (name, partial) in [("request", false), ("reply", true)] {
            let mut document = description.clone();
            as_json_schema(&mut document, partial);
            compiler
                .add_resource(&format!("mem:///{name}"), document)
                .map_err(|error| anyhow!("{error}"))?;
        }
        Ok(Self {
            description,
            compiler,
            schemas: Schemas::new(),
            compiled: HashMap::new(),
        })
    }

    /// Gives the operation's place in the description.
    fn check(
        &mut self,
        Exchange {
            method,
            url,
            body,
            status,
            reply,
        }: &Exchange,
    ) -> Result<String> {
        let (path, query) = url.split_once('?').unwrap_or((url, ""));
        let method = method.to_lowercase();
        let paths = self.description["paths"].as_object().context("no paths")?;
        let templates = paths
            .iter()
            .filter(|(template, item)| item.get(&method).is_some() && fits(template, path));
        let (template, item) = templates
            .max_by_key(|(template, _)| template.split('/').count())
            .context("no such operation")?;
        let operation = format!("/paths/{}/{method}", template.replace('/', "~1"));

        let parameters = item[&method]["parameters"].as_array().into_iter().flatten();
        let parameters: Vec<_> = parameters
            .map(|it| {
                it["$ref"]
                    .as_str()
                    .and_then(|to| self.description.pointer(&to[1..]))
                    .unwrap_or(it)
            })
            .collect();
        for (name, value) in query.split('&').filter_map(|pair| pair.split_once('=')) {
            let schema = &parameters
                .iter()
                .find(|it| it["in"] == "query" && it["name"] == name)
                .with_context(|| format!("no parameter `{name}`"))?["schema"];
            let listed = schema["enum"]
                .as_array()
                .is_none_or(|values| values.contains(&value.into()));
            ensure!(
                listed && (schema["type"] != "integer" || value.parse::<u64>().is_ok()),
                "`{name}` cannot be {value}"
            );
        }
        let documented = item[&method]["responses"].get(status.to_string()).is_some();
        ensure!(documented || *status >= 400, "it never answers {status}");

        const SCHEMA: &str = "content/application~1json/schema";
        if !body.is_null() || item[&method]["requestBody"]["required"] == true {
            self.validate(
                "request",
                &format!("{operation}/requestBody/{SCHEMA}"),
                body,
            )?;
        }
        if *status < 300 && !reply.is_null() {
            self.validate(
                "reply",
                &format!("{operation}/responses/{status}/{SCHEMA}"),
                reply,
            )?;
        }
        Ok(operation)
    }

    fn validate(&mut self, kind: &str, pointer: &str, value: &Value) -> Result<()> {
        let place = format!(
            "mem:///{kind}#{}",
            pointer.replace('{', "%7B").replace('}', "%7D")
        );
        if !self.compiled.contains_key(&place) {
            let index = self
                .compiler
                .compile(&place, &mut self.schemas)
                .map_err(|error| anyhow!("{error:#}"))?;
            self.compiled.insert(place.clone(), index);
        }
        if let Err(error) = self.schemas.validate(value, self.compiled[&place]) {
            bail!("the {kind}: {error:#}");
        }
        Ok(())
    }
}

fn fits(template: &str, path: &str) -> bool {
    let (wanted, given): (Vec<_>, Vec<_>) =
        (template.split('/').collect(), path.split('/').collect());
    let greedy = GREEDY.iter().any(|name| template.ends_with(name));
    // The root of a repository is the contents of no path.
    let lengths_fit = given.len() == wanted.len()
        || (greedy && given.len() > wanted.len())
        || (template.ends_with("{path}") && given.len() + 1 == wanted.len());
    lengths_fit
        && wanted
            .iter()
            .zip(given)
            .all(|(wanted, given)| wanted.starts_with('{') || *wanted == given)
}

/// Spells OpenAPI's `nullable` as JSON Schema does, and refuses properties that are not described.
fn as_json_schema(value: &mut Value, partial: bool) {
    match value {
        Value::Array(items) => items
            .iter_mut()
            .for_each(|item| as_json_schema(item, partial)),
        Value::Object(fields) => {
            fields
                .values_mut()
                .for_each(|field| as_json_schema(field, partial));
            if fields.get("type").is_some_and(|kind| kind == "object")
                && fields.contains_key("properties")
            {
                fields.entry("additionalProperties").or_insert(false.into());
            }
            if fields.get("nullable").is_some_and(|it| it == true)
                && let Some(kind) = fields.get_mut("type").filter(|kind| kind.is_string())
            {
                *kind = json!([kind, "null"]);
            }
            if fields
                .get("required")
                .and_then(Value::as_array)
                .is_some_and(|names| partial || names.is_empty())
            {
                fields.remove("required");
            }
            // Without their required fields, alternatives overlap. And once
            // the parts of a whole are closed, each refuses the fields of
            // the others, so a partial reply is held to one of them.
            for keyword in ["oneOf", "allOf"] {
                if let Some(schemas) = partial.then(|| fields.remove(keyword)).flatten() {
                    fields.insert("anyOf".into(), schemas);
                }
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_check_can_fail() {
        let schema = json!({"type": "object", "required": ["a"], "properties": {"a": {"type": "string", "nullable": true}}});
        let content = json!({"content": {"application/json": {"schema": schema}}});
        let page = json!({"name": "page", "in": "query", "schema": {"type": "integer"}});
        let post =
            json!({"parameters": [page], "requestBody": content, "responses": {"201": content}});
        let mut api = Api::new(json!({"paths": {"/x/{id}": {"post": post}}})).unwrap();
        let mut holds = |url: &str, body, reply| {
            api.check(&Exchange {
                method: "POST".into(),
                url: url.into(),
                body,
                status: 201,
                reply,
            })
            .is_ok()
        };
        let good = || json!({"a": null});
        assert!(holds("/x/1?page=2", good(), json!({})));
        assert!(
            ["/x/1/y", "/x/1?page=two", "/x/1?size=2"]
                .iter()
                .all(|url| !holds(url, good(), good()))
        );
        assert!(
            [json!({}), json!({"a": 1}), json!({"a": "", "b": 1})]
                .into_iter()
                .all(|body| !holds("/x/1", body, good()))
        );
        assert!(!holds("/x/1", good(), json!({"b": 1})));
    }
}

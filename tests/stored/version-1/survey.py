async def main():
    phase("Profiles")
    said = await parallel([agent("say I am " + name, agentType=name) for name in ['general', 'researcher', 'coder', 'explorer', 'planner', 'critic', 'critic-code', 'security-auditor', 'scribe']])
    said.append(await agent('call grep {"pattern": "add"}', agentType="auditor", label="audit"))
    phase("Reads")
    said += await parallel([agent(prompt) for prompt in ['call read_file {"path": "NOTES.md"}', 'call read_file {"path": "absent.txt"}', 'call ls {}', 'call glob {"pattern": "**/*.py"}', 'call grep {"pattern": "return"}', 'call grep {"pattern": "nowhere"}', 'call search_workspace {"query": "sums"}', 'call skill {"name": "style"}', 'call task {"prompt": "say A child\'s answer.", "subagent_type": "explorer"}', 'call git {"command": "status"}', 'call git {"command": "log"}', 'call git {"command": "log", "revision": "main..topic", "path": "src"}', 'call git {"command": "log", "limit": 1}', 'call git {"command": "diff"}', 'call git {"command": "diff", "stat": true}', 'call git {"command": "diff", "staged": true}', 'call git {"command": "diff", "revision": "main...HEAD"}', 'call git {"command": "diff", "revision": "main", "stat": true}', 'call git {"command": "diff", "revision": "absent"}', 'call git {"command": "show"}', 'call git {"command": "show", "revision": "main", "stat": true}', 'call git {"command": "show", "revision": "main:src/add.py"}', 'call git {"command": "blame", "path": "src/add.py"}']])
    schema = {"type": "object", "properties": {"count": {"type": "number"}}, "required": ["count"]}
    said.append(str(await agent('say {"count": 1.0}', schema=schema)))
    path = publish("notes.md", "Published: " + args)
    await agent('call read_file {"path": "' + path + '"}')
    log("surveyed")
    return "\n".join(said)

//! The user's caches and virtual environment work in a run, which cannot change them.

use super::machine::everywhere;
use crate::harness::script::*;
use crate::harness::*;

#[test]
fn a_run_finds_the_users_caches_and_cannot_poison_them() {
    everywhere(|machine| {
        let caches = [
            ("npm", ".npm/_cacache", "$npm_config_cache/_cacache"),
            ("pnpm", ".local/share/pnpm/store", "$npm_config_store_dir"),
            ("yarn", ".cache/yarn", "$XDG_CACHE_HOME/yarn"),
            ("uv", ".cache/uv", "$XDG_CACHE_HOME/uv"),
            ("pip", ".cache/pip", "$XDG_CACHE_HOME/pip"),
            ("pre-commit", ".cache/pre-commit", "$XDG_CACHE_HOME/pre-commit"),
        ];
        for marker in ["package.json", "pnpm-lock.yaml", "pyproject.toml"] {
            machine.write(marker, "");
        }
        let mut uses = Vec::new();
        for (tool, users, own) in caches {
            machine.write(machine.home.join(users).join("entry"), "warm");
            uses.push(format!(
                ": {tool} install; cd {own} && grep -q warm entry && echo > new && \
                 {{ echo bad > entry; echo bad > ~/{users}/entry; true; }}"
            ));
        }
        let listing = || machine.prepare("find ~ -type f -printf '%p %s %T@\\n'");
        let before = listing();
        for flags in [&[][..], &["--role", "verify"]] {
            machine.allows(flags, &uses.iter().map(String::as_str).collect::<Vec<_>>());
        }
        assert_eq!(listing(), before);
    });
}

#[test]
fn pnpm_finds_its_store_on_record_in_a_run_and_after_it() {
    everywhere(|machine| {
        let store = machine.home.join(".local/share/pnpm/store/v10");
        machine.write(store.join("entry"), "");
        machine.write("pnpm-lock.yaml", "");
        let record = format!("storeDir: {}\n", store.display());
        machine.write("node_modules/.modules.yaml", &record);
        let check = ": pnpm add; grep -x \"storeDir: $npm_config_store_dir/v10\" node_modules/.modules.yaml";
        machine.allows(&[], &[check]);
        assert_eq!(machine.read("node_modules/.modules.yaml").unwrap(), record);
    });
}

#[test]
fn the_active_virtual_environment_works_wherever_it_lives() {
    everywhere(|machine| {
        machine.prepare(
            "python3 -m venv --without-pip ~/odd/env; cd ~/odd/env/lib/*/site-packages; echo 'print(7)' > dep.py",
        );
        let environment = machine.home.join("odd/env").display().to_string();
        machine.env.push(("PATH", format!("{environment}/bin:/usr/bin:/bin")));
        machine.env.push(("VIRTUAL_ENV", environment));
        let work =
            "python -c 'import dep'; rm $VIRTUAL_ENV/lib/*/site-packages/dep.py 2> /dev/null; true";
        assert_eq!(machine.shell(&[], work), "7\n");
        assert_eq!(machine.prepare("python -c 'import dep'"), "7\n");
    });
}

#[test]
fn a_change_to_an_installed_package_does_not_reach_the_store() {
    everywhere(|machine| {
        machine.prepare(
            "mkdir ~/store node_modules; echo old | tee ~/store/a > ~/store/b; ln ~/store/* node_modules",
        );
        let edit = json!({ "path": "node_modules/b", "old_text": "old", "new_text": "new" });
        machine.sees(&[], together([bash("echo more >> node_modules/a"), call("edit", edit)]));
        assert_eq!(machine.prepare("cat node_modules/* ~/store/*"), "old\nmore\nnew\nold\nold\n");
    });
}

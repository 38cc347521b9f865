//! Importing saved images.

use std::fs;
use std::path::Path;

use runnerd_images::{Command, Limits, Step};
use sealed::Layout;
use serde_json::json;

use crate::forged::Item::{File, Symlink};
use crate::forged::{ARCHITECTURE, Forged, config, digest, for_platform, gzip, tar};
use crate::jail::Jail;
use crate::{assert_refused, catalog, census, read, scratch, store_in};

#[test]
fn every_form_that_real_tools_save_gives_a_working_image() {
    sealed::enter();
    let (layout, saved) = (Layout::busybox(), scratch());
    let at = |name: &str| saved.path().join(name);
    layout.copy(&[], &format!("oci-archive:{}", at("oci.tar").display()));
    layout.copy(&[], &format!("docker-archive:{}", at("docker.tar").display()));
    layout.copy(&["--dest-compress-format=zstd"], &format!("oci:{}:1", at("zstd").display()));
    fs::write(at("docker.tgz"), gzip(&fs::read(at("docker.tar")).unwrap())).unwrap();

    for path in [layout.path(), at("oci.tar"), at("docker.tar"), at("docker.tgz"), at("zstd")] {
        let folder = scratch();
        let store = store_in(&folder);
        let stored = store.import(&path, "box", &mut |_| {}).unwrap();
        assert!(stored.bytes > fs::metadata("/bin/busybox").unwrap().len());
        let image = store.open("box").unwrap();
        assert_eq!(image.digest, Some(stored.digest));
        let argv = ["sh", "-c", "echo $IMAGE $PATH; cat /etc/motd"].map(String::from).into();
        let output = Jail::new(&image, None).output(&Command { argv, env: image.env.clone() });
        assert_eq!(output, "busybox /bin\nbusybox\n", "{path:?}");
        assert_eq!(census(&folder), [1, 1, 0]);
    }
}

#[test]
fn a_service_can_come_from_an_image() {
    sealed::enter();
    let folder = scratch();
    let store = store_in(&folder);
    store.import(&Layout::busybox().path(), "box", &mut |_| {}).unwrap();
    let locate = |tables: &str| catalog(tables, Path::new("/")).unwrap().locate("redis:7", &store);
    assert_refused(locate("'redis:7'.image = 'box'"), "has no \"redis-server\" on its PATH");
    let tables =
        "'redis:7' = { image = 'box', programs = ['cat'], version = ['cat', '/etc/motd'] }";
    let service = locate(tables).unwrap();
    assert_eq!(Jail::new(service.image(), service.bind()).output(&service.version()), "busybox\n");
    assert_refused(store.remove("box"), "is using it");
}

#[test]
fn layers_may_be_packed_in_pieces_or_lack_their_padding() {
    let layer = tar(&[File("note", "whole")]);
    let (head, tail) = layer.split_at(700);
    let zstd = |bytes| zstd::encode_all(bytes, 1).unwrap();
    let skippable = vec![0x50, 0x2a, 0x4d, 0x18, 0, 0, 0, 0];
    let unpadded = layer[..3 * 512 + "whole".len()].to_vec();
    for (layer, blob) in [
        (&layer, [gzip(head), gzip(tail)].concat()),
        (&layer, [skippable, zstd(head), zstd(tail)].concat()),
        (&unpadded, unpadded.clone()),
    ] {
        let folder = scratch();
        let layout = Forged::with(&config(std::slice::from_ref(layer)), &[blob]);
        assert_eq!(read(&layout.add(&store_in(&folder), "app").unwrap(), "/note"), "whole");
    }
}

#[test]
fn any_altered_blob_is_refused() {
    let layout = Forged::of(&[&[File("note", "text")]]);
    let folder = scratch();
    let blobs: Vec<_> = fs::read_dir(layout.path().join("blobs/sha256")).unwrap().collect();
    assert_eq!(blobs.len(), 3);
    for path in blobs.into_iter().map(|blob| blob.unwrap().path()) {
        let whole = fs::read(&path).unwrap();
        for altered in [whole.to_ascii_uppercase(), whole[1..].into(), [&whole, &b" "[..]].concat()]
        {
            fs::write(&path, altered).unwrap();
            assert_refused(layout.add(&store_in(&folder), "app"), "damaged or altered");
            assert_eq!(census(&folder), [0; 3]);
        }
        fs::write(&path, whole).unwrap();
    }
    layout.add(&store_in(&folder), "app").unwrap();
}

#[test]
fn a_configuration_that_does_not_fit_is_refused() {
    let tars = [tar(&[File("note", "text")])];
    let folder = scratch();
    let add = |key: &str, value| {
        let mut config = config(&tars);
        config[key] = value;
        Forged::with(&config, &tars).add(&store_in(&folder), "app")
    };
    assert_refused(add("rootfs", json!({ "diff_ids": [digest(b"")] })), "unpacked content");
    assert_refused(add("rootfs", json!({ "diff_ids": [] })), "lists 0");
    assert_refused(add("rootfs", json!({ "diff_ids": ["sha256:../x"] })), "64 hex digits");
    assert_refused(add("os", json!("windows")), "this host is linux/");
    assert_refused(add("config", json!({ "Env": ["BARE"] })), "not NAME=VALUE");
    assert_refused(add("padding", json!(" ".repeat(4 << 20))), "limit of 4194304 bytes");
    assert_eq!(census(&folder), [0; 3]);

    let env = add("config", json!({ "Env": ["A=1", "A=2=3"] })).unwrap().env;
    assert_eq!(env["A"], "2=3");
    assert!(env["PATH"].contains("/usr/bin"));
    add("config", json!({ "Env": null })).unwrap();
}

#[test]
fn an_index_gives_the_image_that_every_such_host_runs() {
    let (layout, folder) = (Forged::new(), scratch());
    let add = |manifests: &[_]| {
        layout.index(&[layout.blob(json!({ "manifests": manifests }).to_string())]);
        layout.add(&store_in(&folder), "app")
    };
    let foreign = for_platform(layout.note("foreign"), "s390x", "");
    let tuned = for_platform(layout.note("tuned"), ARCHITECTURE, "v9");
    let base = for_platform(layout.note("base"), ARCHITECTURE, "");
    assert_refused(add(std::slice::from_ref(&foreign)), "only [\"linux/s390x\"]");
    assert_eq!(read(&add(&[foreign, tuned, base]).unwrap(), "/note"), "base");
    assert_refused(add(&[layout.note("one"), layout.note("two")]), "several images");
    assert_eq!(read(&add(&[layout.note("one"), layout.note("one")]).unwrap(), "/note"), "one");
}

#[test]
fn attestations_beside_an_image_are_passed_over() {
    let (layout, folder) = (Forged::new(), scratch());
    let image = for_platform(layout.note("image"), ARCHITECTURE, "");
    let mut built = layout.note("provenance");
    built["platform"] = json!({ "os": "unknown", "architecture": "unknown" });
    built["annotations"] = json!({ "vnd.docker.reference.type": "attestation-manifest" });
    let mut saved = layout.note("signature");
    saved["annotations"] = json!({ "io.containerd.manifest.subject": image["digest"] });
    let index = layout.blob(json!({ "manifests": [image, built] }).to_string());
    layout.index(&[saved.clone(), index]);
    assert_eq!(read(&layout.add(&store_in(&folder), "app").unwrap(), "/note"), "image");
    layout.index(&[saved]);
    assert_refused(layout.add(&store_in(&folder), "app"), "no image for linux/");
}

#[test]
fn bytes_are_limited_packed_and_unpacked() {
    let tars = [tar(&[File("note", &"x".repeat(10_000))])];
    let folder = scratch();
    let add = |blob: Vec<u8>, bytes| {
        let store = store_in(&folder).with_limits(Limits { bytes, ..Limits::default() });
        Forged::with(&config(&tars), &[blob]).add(&store, "app")
    };
    assert_refused(add(tars[0].clone(), 10_000), "layers are past the limit of 10000 bytes");
    assert_refused(add(gzip(&tars[0]), 9_999), "limit of 9999 bytes of files");
    add(gzip(&tars[0]), 10_000).unwrap();
}

#[test]
fn a_file_that_is_no_image_is_refused_with_the_cause() {
    let folder = scratch();
    let (store, path) = (store_in(&folder), folder.path().join("input"));
    assert_refused(store.import(&path, "app", &mut |_| {}), "No such file");
    let cut = tar(&[File("index.json", &"x".repeat(5000))])[..3000].to_vec();
    for (bytes, words) in [
        (Vec::new(), "neither index.json nor manifest.json"),
        (tar(&[File("bin/sh", "")]), "not of `docker export`"),
        (tar(&[Symlink("index.json", path.to_str().unwrap())]), "neither index.json"),
        (tar(&[File("index.json", "{")]), "not valid"),
        (tar(&[File("index.json", r#"{"fsLayers": []}"#)]), "schema 2"),
        (tar(&[File("manifest.json", "[]")]), "holds no image"),
        (b"\xfd7zXZ\0".into(), "packed with xz"),
        (b"\x1b[2J".repeat(200), "as tar"),
        (cut, "cut short"),
    ] {
        fs::write(&path, bytes).unwrap();
        let error = store.import(&path, "app", &mut |_| {}).unwrap_err().to_string();
        assert!(error.contains(words) && !error.contains('\x1b'), "{error:?}");
        assert_eq!(census(&folder), [0; 3]);
    }
}

#[test]
fn progress_goes_through_every_layer_to_its_end() {
    let layout = Forged::of(&[&[File("one", "")], &[File("two", "")]]);
    let mut ended = Vec::new();
    let mut report =
        |p: runnerd_images::Progress| ended.extend((p.done == p.total).then_some(p.step));
    store_in(&scratch()).import(layout.path(), "app", &mut report).unwrap();
    ended.dedup();
    let steps = [1, 2].map(|layer| [Step::Fetch { layer, of: 2 }, Step::Unpack { layer, of: 2 }]);
    assert_eq!(ended, steps.concat());
}

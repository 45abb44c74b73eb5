"""What users expect of any NodeManager: the links, archives and files that a container finds."""

import gzip
import os
import stat
import sys
import tarfile
import zipfile
import zlib
from pathlib import Path

import pytest

from containers import (
    DIRECTORY,
    LOCALIZATION_FAILED,
    MB,
    assert_refused,
    python,
    stock_fails,
    succeeded,
)
from packing import MTIME, member, packed, sha256, symlink, tar_of, tgz_of, zip_of


class TestLinks:
    def test_link_has_the_requested_name_and_its_target_the_sources(self, job):
        env = job.archive("env-1.tar.gz", tgz_of(member("a", b"1")))
        assert job.output("cat env/a; basename $(readlink env)", {"env": env}) == "1env-1.tar.gz\n"

    def test_link_name_does_not_choose_the_format(self, job):
        data = zip_of({"a": b"1"})
        assert job.output("sha256sum <x.zip", {"x.zip": job.archive("x.bin", data)}).split()[0] == sha256(
            data
        )

    @stock_fails("makes one link for each resource and drops the other names")
    def test_one_resource_gets_every_requested_name(self, job):
        file = job.put("f", b"1")
        assert job.output("cat first second; [ first -ef second ]", {"first": file, "second": file}) == "11"

    def test_parents_of_a_link_are_created(self, job):
        assert job.output("cat a/b/c", {"a/b/c": job.put("f", b"1")}) == "1"

    def test_absolute_link_name_is_refused(self, job):
        path = job.scratch()
        result = job.run("true", {str(path): job.put("f", b"1")})
        assert (result.exit, result.output, path.is_symlink()) == (-1, None, False), result

    @pytest.mark.parametrize("visibility", ["PUBLIC", "PRIVATE"])
    def test_wildcard_links_each_child_into_the_working_directory(self, job, visibility):
        jars = job.put("libjars", {"a.jar": b"A", "b.jar": b"B", "sub/c.jar": b"C"}, visibility=visibility)
        script = "cat a.jar b.jar sub/c.jar; [ -L a.jar ]; [ -L sub ]; [ ! -e libjars ]"
        assert job.output(script, {"libjars/*": jars}) == "ABC"

    @pytest.mark.parametrize("kind", ["FILE", "ARCHIVE"])
    def test_directory_is_copied_whole_and_nothing_in_it_is_unpacked(self, job, kind):
        inner = zip_of({"a": b"1"})
        tree = job.tree(job.put("conf.zip", {"top": b"1", "sub/inner.zip": inner}, type=kind))
        assert {path: tree[path] for path in tree if not path.endswith(".crc")} == {
            "top": "1",
            "sub": DIRECTORY,
            "sub/inner.zip": sha256(inner),
        }

    @stock_fails("adds a hidden .crc file beside every file it copies")
    def test_directory_holds_nothing_that_its_source_lacks(self, job):
        assert job.tree(job.put("conf", {"a": b"1"})) == {"a": "1"}

    @pytest.mark.parametrize(
        "name",
        [
            "bob's tools (old).tar",
            pytest.param(
                "tools-$rev.tar", marks=stock_fails("the launch script expands $rev, so the link dangles")
            ),
        ],
    )
    def test_shell_syntax_in_a_source_name_is_only_text(self, job, name):
        tools = job.archive(
            name, tar_of(member("run.sh", b"#!/bin/sh\necho ran", mode=0o755), symlink("run", "run.sh"))
        )
        assert job.output("tools/run; readlink tools/run", {"tools": tools}) == "ran\nrun.sh\n"


class TestArchives:
    JAR = {
        "META-INF/MANIFEST.MF": b"Manifest-Version: 1.0\r\n\r\n",
        "classes/A.class": b"A",
        "lib/b.jar": b"B",
        "other/lib/c.jar": b"C",
    }

    @pytest.mark.parametrize("name", ["a.zip", "a.jar", "a.tar", "a.tar.gz", "a.tgz", "A.ZIP", "A.TAR.GZ"])
    def test_known_suffix_is_unpacked(self, job, name):
        tree = job.tree(job.archive(name, packed(name, {"top": b"1", "empty": b""})))
        assert tree == {"top": "1", "empty": ""}

    @pytest.mark.parametrize("name, kind", [("a.whl", "ARCHIVE"), ("a.gz", "ARCHIVE"), ("a.zip", "FILE")])
    def test_anything_else_is_a_plain_copy(self, job, name, kind):
        data = gzip.compress(b"1") if name == "a.gz" else zip_of({"a": b"1"})
        assert job.output("sha256sum <f", {"f": job.put(name, data, type=kind)}).split()[0] == sha256(data)

    def test_pattern_jar_gives_the_jar_and_the_members_that_match_whole(self, job):
        jar = zip_of(self.JAR)
        assert job.tree(job.put("job.jar", jar, type="PATTERN", pattern="(?:classes/|lib/).*")) == {
            "job.jar": sha256(jar),
            "classes": DIRECTORY,
            "classes/A.class": "A",
            "lib": DIRECTORY,
            "lib/b.jar": "B",
        }

    def test_pattern_jar_without_a_pattern_gives_every_member(self, job):
        jar = zip_of({"a": b"1", "b": b"2"})
        assert job.tree(job.put("job.jar", jar, type="PATTERN")) == {
            "job.jar": sha256(jar),
            "a": "1",
            "b": "2",
        }

    @pytest.mark.parametrize("name", ["a.zip", "a.tgz"])
    def test_pattern_is_ignored_for_other_archives(self, job, name):
        resource = job.put(name, packed(name, {"a": b"1", "b": b"2"}), type="PATTERN", pattern="a")
        assert job.tree(resource) == {"a": "1", "b": "2"}

    @stock_fails("its jar reader swallows a leading manifest")
    def test_unpacked_jar_keeps_its_manifest(self, job):
        tree = job.tree(job.archive("a.jar", zip_of(self.JAR)))
        assert tree.get("META-INF/MANIFEST.MF") == self.JAR["META-INF/MANIFEST.MF"].decode()

    @pytest.mark.parametrize("name", ["a.zip", "a.jar", "a.tgz"])
    def test_members_keep_their_times(self, job, name):
        assert (
            job.output("stat -c %Y x/a", {"x": job.archive(name, packed(name, {"a": b"1"}))}) == f"{MTIME}\n"
        )

    def test_tar_keeps_empty_directories(self, job):
        assert job.tree(job.archive("a.tar", tar_of(member("logs", type=tarfile.DIRTYPE)))) == {
            "logs": DIRECTORY
        }

    def test_tar_keeps_symlinks_as_written(self, job):
        targets = {"absolute": sys.executable, "dangling": str(job.scratch()), "relative": ".//sub/../a"}
        env = tgz_of(member("a", b"1"), *(symlink(*link) for link in targets.items()))
        assert job.tree(job.archive("env.tgz", env)) == {"a": "1"} | {
            name: f"-> {to}" for name, to in targets.items()
        }

    @stock_fails("the launch script's find -L fails on the cycle, and the command never runs")
    @pytest.mark.parametrize("target", ["link", "."], ids=["itself", "its-directory"])
    def test_symlink_cycle_does_not_stop_the_launch(self, job, target):
        assert job.tree(job.archive("env.tgz", tgz_of(symlink("link", target)))) == {"link": f"-> {target}"}

    def test_unpacking_leaves_the_targets_of_symlinks_alone(self, job):
        outside = job.scratch()
        outside.mkdir()
        (outside / "f").write_text("host")
        before = [path.stat().st_mode for path in (outside, outside / "f")]
        env = job.archive("env.tgz", tgz_of(symlink("folder", outside), symlink("file", outside / "f")))
        assert job.output("cat env/file env/folder/f", {"env": env}) == "hosthost"
        assert [path.stat().st_mode for path in (outside, outside / "f")] == before

    def test_zip_symlink_becomes_a_file_that_holds_its_target(self, job):
        env = zip_of({"libz.so.1": b"code", "libz.so": b"libz.so.1"}, {"libz.so": stat.S_IFLNK | 0o777})
        assert job.tree(job.archive("env.zip", env)) == {"libz.so.1": "code", "libz.so": "libz.so.1"}

    def test_backslashes_in_a_zip_from_windows_separate_directories(self, job):
        assert job.tree(job.archive("a.zip", zip_of({"conf\\a": b"1"}))) == {"conf": DIRECTORY, "conf/a": "1"}

    def test_zip_without_a_central_directory_is_unpacked(self, job):
        data = zip_of({"a": b"1", "b": b"2"})
        assert job.tree(job.archive("a.zip", data[: data.index(b"PK\1\2")])) == {"a": "1", "b": "2"}

    def test_padding_after_a_gzip_stream_is_ignored(self, job):
        assert job.tree(job.archive("a.tgz", tgz_of(member("a", b"1")) + bytes(700) + b"signature")) == {
            "a": "1"
        }

    @pytest.mark.parametrize("name", ["a.tar.gz", "a.tar", "a.zip", "a.jar"])
    def test_archive_cut_inside_a_member_is_refused(self, job, name):
        data = packed(name, {"a": b"1", "b": os.urandom(MB)})
        assert_refused(job.run("true", {"x": job.archive(name, data[: MB // 2])}))

    @stock_fails("ignores gzip's status, and tar takes the early end for the real one")
    def test_tar_gz_cut_between_members_is_refused(self, job):
        whole, deflate = (
            tar_of(member("a", bytes(20 * 512 - 512)), member("b", b"2")),
            zlib.compressobj(wbits=31),
        )
        cut = deflate.compress(whole[: 20 * 512]) + deflate.flush(zlib.Z_FULL_FLUSH)
        assert_refused(job.run("ls x/", {"x": job.archive("a.tar.gz", cut)}))

    @stock_fails("ignores gzip's status and launches with the damaged bytes")
    def test_tar_gz_with_a_bad_crc_is_refused(self, job):
        data = gzip.compress(tar_of(member("a", b"good bytes")), compresslevel=0).replace(b"good", b"evil")
        assert_refused(job.run("cat x/a", {"x": job.archive("a.tar.gz", data)}))

    @pytest.mark.parametrize(
        "name", ["a.jar", pytest.param("a.zip", marks=stock_fails("checks no CRC in a zip"))]
    )
    def test_zip_member_with_a_bad_crc_is_never_read(self, job, name):
        data = zip_of({"a": b"good bytes"}, method=zipfile.ZIP_STORED).replace(b"good", b"evil")
        result = job.run("cat x/a", {"x": job.archive(name, data)})
        assert result.exit == LOCALIZATION_FAILED and "evil" not in (result.output or ""), result

    @pytest.mark.parametrize("name", ["a.zip", "a.jar", "a.tar", "a.tar.gz"])
    def test_error_page_saved_as_an_archive_is_refused(self, job, name):
        assert_refused(job.run("ls x/", {"x": job.archive(name, b"<html>Not Found</html>\n" * 100)}))

    @pytest.mark.parametrize("name", ["a.zip", "a.jar", "a.tar.gz"])
    def test_member_that_climbs_out_is_refused(self, job, name):
        outside = job.scratch()
        data = packed(name, {"a": b"1", "../" * 20 + str(outside)[1:]: b"out"})
        assert_refused(job.run("true", {"x": job.archive(name, data)}))
        assert not outside.exists()

    @pytest.mark.parametrize("name", ["a.zip", "a.tar.gz"])
    def test_member_with_an_absolute_name_lands_inside(self, job, name):
        outside = job.scratch()
        assert (
            job.output(f"cat x{outside}", {"x": job.archive(name, packed(name, {str(outside): b"in"}))})
            == "in"
        )
        assert not outside.exists()

    def test_member_beneath_a_symlink_to_the_outside_is_refused(self, job):
        outside = job.scratch()
        outside.mkdir()
        assert_refused(
            job.run("true", {"x": job.archive("a.tgz", tgz_of(symlink("d", outside), member("d/f", b"out")))})
        )
        assert not any(outside.iterdir())


class TestLocalizedFiles:
    SCRIPT = b"#!/bin/sh\necho ran"

    @pytest.mark.parametrize(
        "visibility, modes",
        [("PUBLIC", "555 755 555 555"), ("PRIVATE", "500 700 500 500"), ("APPLICATION", "500 700 500 500")],
    )
    def test_visibility_decides_modes_and_the_archive_does_not(self, job, visibility, modes):
        data = tgz_of(
            member("d", type=tarfile.DIRTYPE, mode=0o777),
            member("d/plain", mode=0o600),
            member("d/suid", mode=0o4777),
        )
        resources = {
            "f": job.put("f", b"", visibility=visibility),
            "x": job.archive("a.tgz", data, visibility=visibility),
        }
        assert job.output("stat -Lc %a f x/d x/d/plain x/d/suid", resources).split() == modes.split()

    @pytest.mark.parametrize("mode", [0o100755, 0o100644, None], ids=["755", "644", "none"])
    def test_script_in_a_zip_runs_whatever_its_mode(self, job, mode):
        tools = job.archive("tools.zip", zip_of({"bin/run": self.SCRIPT}, {"bin/run": mode}))
        assert job.output("tools/bin/run", {"tools": tools}) == "ran\n"

    @pytest.mark.parametrize("path", ["run", "tools/run"])
    def test_owner_can_chmod_and_touch(self, job, path):
        resources = {
            "run": job.put("run", self.SCRIPT),
            "tools": job.archive("tools.zip", zip_of({"run": self.SCRIPT})),
        }
        script = f"chmod 755 {path}; touch -d @1000 {path}; stat -Lc '%a %Y' {path}; ./{path}"
        assert job.output(script, resources) == "755 1000\nran\n"

    @pytest.mark.parametrize("visibility", ["PRIVATE", "APPLICATION"])
    def test_file_created_in_an_archive_is_seen_by_a_container_that_shares_it(self, job, visibility):
        resources = {"env": job.archive("env.tgz", tgz_of(member("a", b"1")), visibility=visibility)}
        reader, go = job.hold("[ ! -e env/new.conf ] || exit", "cat env/new.conf", resources)
        job.output("echo written >env/new.conf", resources)
        go.touch()
        assert succeeded(job.wait(reader)) == "written\n"

    def test_owner_can_rename_and_delete_inside_an_archive(self, job):
        resources = {"env": job.archive("env.tgz", tgz_of(member("d/a", b"1"), member("b", b"2")))}
        program = """import os; os.rename('env/d', 'env/e'); os.remove('env/b')
print(os.listdir('env'), open('env/e/a').read())"""
        assert job.output(python(program), resources) == "['e'] 1\n"

    def test_mapped_file_survives_a_listing_of_its_directory(self, job):
        data = os.urandom(8 * MB)
        program = """
import hashlib, mmap, os
mapped = mmap.mmap(os.open("x/big", os.O_RDONLY), 0, prot=mmap.PROT_READ)
mapped[0]
print(*(entry.stat().st_size for entry in os.scandir("x")), hashlib.sha256(mapped).hexdigest())"""
        resources = {"x": job.archive("a.zip", zip_of({"big": data}))}
        assert job.output(python(program), resources).split() == [str(len(data)), sha256(data)]

    def test_burst_of_containers_runs_a_localized_binary_and_inherits_no_descriptor(self, job):
        resources = {"ls": job.put("ls", Path("/bin/ls").read_bytes())}
        job.reserve(30)
        containers = [job.start("./ls /proc/self/fd", resources) for _ in range(30)]
        assert {succeeded(job.wait(container)) for container in containers} == {
            "0\n1\n2\n3\n"
        }  # 3 is ls's own

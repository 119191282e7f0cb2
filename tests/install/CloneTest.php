<?php

namespace Yoke\Tests;

require_once __DIR__ . '/InstallCase.php';

final class CloneTest extends InstallCase
{
    public function testAnInstallationOutlivesItsCheckout(): void
    {
        $root = $this->freshDebian();
        // A repository of the files as they are now, committed or not.
        $git = ['git', "--git-dir=$root/srv/yoke.git", '-c', 'user.name=test', '-c', 'user.email=test@example.com'];
        $this->succeed([...$git, 'init', '--bare']);
        $this->succeed([...$git, '--work-tree=' . Build::checkout(), 'add', '--all']);
        $this->succeed([...$git, '--work-tree=' . Build::checkout(), 'commit', '--quiet', '--message=Yoke']);

        $this->succeed(self::inside($root, <<<'SH'
            apt-get update
            apt-get install --yes --no-install-recommends git
            git clone file:///srv/yoke.git /root/yoke
            cd /root/yoke
            scripts/build
            cmake --install build
            cd /
            rm -r /root/yoke /srv/yoke.git
            SH));
        $this->assertTheServiceWorks($root, '/usr/local/lib/systemd/system/yoke.service');
    }
}

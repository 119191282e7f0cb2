<?php

namespace Yoke\Tests;

require_once __DIR__ . '/InstallCase.php';

final class PackageTest extends InstallCase
{
    public function testThePackageBringsAllThatItNeeds(): void
    {
        $root = $this->freshDebian();
        copy(glob(Build::directory() . '/yoke_*.deb')[0], "$root/tmp/yoke.deb");
        $this->succeed(self::inside($root, 'apt-get update; apt-get install --yes --no-install-recommends /tmp/yoke.deb'));
        $this->assertFileDoesNotExist("$root/usr/bin/cc");
        $this->assertStringContainsString('/etc/default/yoke', $this->succeed(self::inside($root, "dpkg-query -Wf '\${Conffiles}' yoke"))->stdout);

        // As when another version of PHP is installed beside it.
        $this->succeed(self::inside($root, 'ln -sf "$(ls /usr/lib/*/libz.so.1)" /usr/lib/libphp.so; rm /etc/ld.so.cache'));
        $this->assertTheServiceWorks($root, '/usr/lib/systemd/system/yoke.service');

        $left = 'dpkg --purge yoke >&2; find /usr /etc -name "*yoke*"';
        $this->assertSame('', $this->succeed(self::inside($root, $left))->stdout);
    }
}

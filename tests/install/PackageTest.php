<?php

namespace Yoke\Tests;

require_once __DIR__ . '/InstallCase.php';

final class PackageTest extends InstallCase
{
    private const UNIT = '/usr/lib/systemd/system/yoke.service';

    public function testThePackageBringsAllThatItNeeds(): void
    {
        $root = $this->freshDebian();
        copy(glob(Build::directory() . '/yoke_*.deb')[0], "$root/tmp/yoke.deb");
        $this->succeed(self::inside($root, 'apt-get update; apt-get install --yes --no-install-recommends /tmp/yoke.deb'));
        $this->assertFileDoesNotExist("$root/usr/bin/cc");
        $this->assertStringContainsString('/etc/default/yoke', $this->succeed(self::inside($root, "dpkg-query -Wf '\${Conffiles}' yoke"))->stdout);

        // As when another version of PHP is installed beside it.
        $this->succeed(self::inside($root, 'ln -sf "$(ls /usr/lib/*/libz.so.1)" /usr/lib/libphp.so; rm /etc/ld.so.cache'));
        $this->assertTheServiceWorks($root, self::UNIT);
        $this->assertItServesSymfony($root);

        $left = 'dpkg --purge yoke >&2; find /usr /etc -name "*yoke*"';
        $this->assertSame('', $this->succeed(self::inside($root, $left))->stdout);
    }

    private function assertItServesSymfony(string $root): void
    {
        $this->succeed(['cp', '--recursive', Build::directory() . '/applications/symfony', "$root/srv/shop"]);
        $this->succeed(self::inside($root, 'apt-get install --yes --no-install-recommends php-xml; chown -R www-data /srv/shop'));
        $address = '127.0.0.1:' . $this->reservePort();
        $service = $this->startService($root, self::UNIT, ['YOKE_APP' => '/srv/shop', 'LISTEN_ADDR' => $address]);
        $this->assertResponse(200, '{"hello":"Ada"}', (new Client($address))->setTimeout(90)->get('/json?name=Ada'));
        $this->stopService($service);
        $this->assertStringContainsString('/share/yoke/php/workers/symfony.php', $service->stdout());
    }
}
